// Device UIDs, and whether a device can reach host memory.
// NEEDS: clang 22
#include "check.h"

int main(void) {
  int host = omp_get_initial_device();
  CHECK(host > 0);
  for (int device = 0; device <= host; device++)
    CHECK(omp_get_device_from_uid(omp_get_uid_from_device(device)) == device);
  CHECK(omp_get_device_from_uid("nobody") == omp_invalid_device);
  CHECK(!omp_get_uid_from_device(omp_invalid_device));
  CHECK(omp_target_is_accessible(&host, 4, host) && !omp_target_is_accessible(&host, 4, 0));
  return passed();
}
