// Members, and pointers that are attached to their data.
#include "check.h"

struct inner {
  int *values;
};

struct outer {
  int unmapped, count;
  double *values;
  struct inner *inner;
  _Alignas(16) char aligned[16];
};

static void members_stay_aligned(void) {
  struct outer s = {.unmapped = 1, .count = 2};
  uintptr_t address = 1;
#pragma omp target map(tofrom : s.count, s.aligned) map(from : address)
  {
    ON_DEVICE();
    s.count++;
    char *volatile member = s.aligned;
    address = (uintptr_t)member;
  }
  CHECK(s.count == 3 && address % 16 == 0 && !PRESENT(&s.count));
}

static void members_have_their_own_directions(void) {
  struct {
    int in, between, out;
  } s = {1, 2, 3};
#pragma omp target map(to : s.in) map(from : s.out)
  {
    ON_DEVICE();
    s.out = s.in + 10;
    s.in = 0;
  }
  CHECK(s.in == 1 && s.between == 2 && s.out == 11); // stale
}

static void copies_leave_attached_pointers_alone(void) {
  double values[6] = {0, 1, 2, 3, 4, 5};
  struct outer s = {.count = 1, .values = values};
#pragma omp target enter data map(to : s)
#pragma omp target enter data map(to : s.values[2 : 3])
  s.count = 10;
#pragma omp target update to(s)
#pragma omp target
  {
    ON_DEVICE();
    s.values[3] += s.count++;
  }
  CHECK(values[3] == 3); // stale
#pragma omp target update from(s)
  CHECK(s.values == values && s.count == 11);
#pragma omp target exit data map(from : s.values[2 : 3])
#pragma omp target exit data map(from : s)
  CHECK(s.values == values && values[3] == 13 && !PRESENT(&s) && !PRESENT(values + 2));
}

static void chains_of_pointers(void) {
  int values[2] = {1, 2};
  struct inner inner = {values};
  struct outer s = {.inner = &inner};
#pragma omp target data map(to : s, s.inner[0 : 1])
#pragma omp target data map(tofrom : s.inner->values[0 : 2])
  {
#pragma omp target
    {
      ON_DEVICE();
      s.inner->values[1] += 40;
    }
    CHECK(values[1] == 2); // stale
  }
  CHECK(values[1] == 42 && inner.values == values && s.inner == &inner);
}

static void a_pointer_follows_its_new_data(void) {
  double first[1] = {1}, second[1] = {2};
  struct outer s = {0};
#pragma omp target data map(to : s)
  for (int round = 0; round < 2; round++) {
    s.values = round ? second : first;
#pragma omp target map(tofrom : s.values[0 : 1])
    {
      ON_DEVICE();
      s.values[0] *= 10;
    }
  }
  CHECK(first[0] == 10 && second[0] == 20);
}

static void an_array_of_rows(void) {
  int first[2] = {1, 2}, second[2] = {3, 4}, *array[2] = {first, second}, **rows = array;
#pragma omp target enter data map(to : rows[0 : 2])
  for (int i = 0; i < 2; i++) {
#pragma omp target enter data map(to : rows[i][0 : 2])
  }
#pragma omp target
  {
    ON_DEVICE();
    rows[1][1] += rows[0][1];
  }
  CHECK(second[1] == 4); // stale
  for (int i = 0; i < 2; i++) {
#pragma omp target exit data map(from : rows[i][0 : 2])
  }
#pragma omp target exit data map(delete : rows[0 : 2])
  CHECK(second[1] == 6 && rows[1] == second && !PRESENT(rows) && !PRESENT(first));
}

int main(void) {
  members_stay_aligned();
  members_have_their_own_directions();
  copies_leave_attached_pointers_alone();
  chains_of_pointers();
  a_pointer_follows_its_new_data();
  an_array_of_rows();
  return passed();
}
