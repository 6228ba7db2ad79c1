// Device routines work before any library has registered, and after the last has left.
// NEEDS: host device
// NO-DEVICE-CODE:
// LIBRARY: counting_library.c
// RUN-OURS:
#include "library.h"

static void round_trip(void) {
  int host = omp_get_initial_device(), in = 42, out = 0;
  void *device = omp_target_alloc(sizeof in, 0);
  CHECK(omp_get_num_devices() == 4 && device);
  CHECK(!omp_target_memcpy(device, &in, sizeof in, 0, 0, 0, host));
  CHECK(!omp_target_memcpy(&out, device, sizeof in, 0, 0, host, 0) && out == 42);
  omp_target_free(device, 0);
}

int main(int argc, char **argv) {
  CHECK(argc == 2);
  round_trip();
  void *library = open_library(argv[1]);
  CHECK(call(library, "library_run") == 1001);
  dlclose(library);
  round_trip();
  return passed();
}
