// Literals, private copies, and more arguments than there are registers.
#include "check.h"

#define EIGHT(F, p) F(p##0) F(p##1) F(p##2) F(p##3) F(p##4) F(p##5) F(p##6) F(p##7)
#define FORTY(F) EIGHT(F, a) EIGHT(F, b) EIGHT(F, c) EIGHT(F, d) EIGHT(F, e)
#define DECLARE(name) long name = next++;
#define MIX(name) hash = hash * 31 + name;

static void many(void) {
  long next = 1;
  unsigned long hash = 0;
  FORTY(DECLARE)
  FORTY(MIX)
  unsigned long expected = hash;
  hash = 0;
#pragma omp target map(tofrom : hash)
  {
    ON_DEVICE();
    FORTY(MIX)
  }
  CHECK(hash == expected);
}

static void literals(void) {
  char c = -3;
  float f = 1.5f;
  double d = 0.25, sum = 0;
#pragma omp target map(from : sum)
  {
    ON_DEVICE();
    sum = c + f + d;
    c = 0;
  }
  CHECK(sum == -1.25 && c == -3);
}

static void private_copies_ignore_mappings(void) {
  int small[3] = {1, 2, 3}, large[2000] = {[1999] = 7}, scratch[4] = {9}, sum = 0;
#pragma omp target data map(to : small)
  {
    small[2] = 30;
#pragma omp target firstprivate(small, large) private(scratch) map(from : sum)
    {
      ON_DEVICE();
      scratch[0] = small[2] + large[1999];
      sum = scratch[0];
      small[2] = large[1999] = 0;
    }
  }
  CHECK(sum == 37 && small[2] == 30 && large[1999] == 7 && scratch[0] == 9);
}

int main(void) {
  many();
  literals();
  private_copies_ignore_mappings();
  return passed();
}
