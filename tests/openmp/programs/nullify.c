// OpenMP 6.1 says what becomes of an unmapped pointer in `use_device_ptr`.
// NEEDS: clang 23
// FLAGS: -fopenmp-version=61
#include "check.h"

int main(void) {
  int value = 0, *p = &value, *seen[3];
#pragma omp target data use_device_ptr(fb_nullify : p)
  seen[0] = p;
#pragma omp target data use_device_ptr(fb_preserve : p)
  seen[1] = p;
#pragma omp target data map(to : value)
  {
#pragma omp target data use_device_ptr(fb_nullify : p)
    seen[2] = p;
    CHECK(seen[2] == omp_get_mapped_ptr(&value, 0) && seen[2] != &value);
  }
  CHECK(!seen[0] && seen[1] == &value);
  CHECK(omp_get_gprivate_limit(omp_get_initial_device(), omp_access_cgroup) == 0);
  return passed();
}
