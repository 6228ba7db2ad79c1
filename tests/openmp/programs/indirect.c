// A pointer to an `indirect` function reaches the device's version.
#include "check.h"

int where(void) { return omp_is_initial_device() ? 1 : 2; }
#pragma omp declare target to(where) indirect

int main(void) {
  int (*volatile function)(void) = where;
  int (*pointer)(void) = function, result = 0;
#pragma omp target map(from : result)
  {
    ON_DEVICE();
    result = pointer();
  }
  CHECK(pointer() == 1 && result == 2);
  return passed();
}
