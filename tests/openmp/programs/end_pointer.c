// The address after a mapping's last byte belongs to its range, as loops from begin to end need.
// RUN-OURS:
#include "check.h"

int main(void) {
  int all[16] = {0}, *begin = all, *end = all + 8;
  long count = 0;
#pragma omp target data map(tofrom : begin[0 : 8])
  {
#pragma omp target map(from : count)
    {
      ON_DEVICE();
      count = end - begin;
      for (int *p = begin; p != end; p++)
        *p = 1;
    }
    // It is not present itself, and cannot remove its neighbour.
#pragma omp target exit data map(delete : end[0 : 0])
    CHECK(count == 8 && PRESENT(begin) && !PRESENT(end));
  }
  CHECK(all[7] == 1 && all[8] == 0 && !PRESENT(begin));
  // A scalar's neighbour is no end of it.
  uintptr_t pair[2] = {0}, *next = &pair[1];
#pragma omp target map(from : pair[0])
  pair[0] = (uintptr_t)next;
  CHECK(pair[0] == (uintptr_t)next);
  return passed();
}
