// Only libomp knows the default device.
#include "check.h"

void run(void) {
  int value = 0;
  omp_set_default_device(1);
#pragma omp target data map(to : value)
  CHECK(omp_target_is_present(&value, 1) && !omp_target_is_present(&value, 0));
#pragma omp target
  ON_DEVICE();
}
