// With unified shared memory, kernels use host memory in place, globals too, unless `close` says.
// NEEDS: host device
#include "check.h"
#pragma omp requires unified_shared_memory

#pragma omp declare target
int global = 1;
#pragma omp end declare target
int linked = 2;
#pragma omp declare target link(linked)

int main(void) {
  int in_place = 3, copied = 4;
  global = 10;
#pragma omp target map(to : in_place) map(close, to : copied)
  {
    ON_DEVICE();
    in_place += global++ + linked++ + copied++;
  }
  CHECK(in_place == 19 && global == 11 && linked == 3 && copied == 4); // stale
#pragma omp target data map(close, tofrom : copied)
  {
#pragma omp target map(tofrom : copied)
    copied = 5;
    CHECK(copied == 4); // stale
  }
  CHECK(copied == 5);
  return passed();
}
