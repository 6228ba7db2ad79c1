// A library built for a missing GPU falls back to the host, unless that would give a wrong result.
// NEEDS: host device
// NEEDS: clang 22
// NEEDS: lld
// PLAIN-LIBRARY: counting_library.c -fopenmp --offload-arch=gfx90a -nogpulib -Xoffload-linker --unresolved-symbols=ignore-all
// RUN-OURS: fallback
// RUN-OURS: stale => the host cannot stand in, since `value` ... is on the device ... library0.so
// RUN-OURS: OMP_TARGET_OFFLOAD=mandatory fallback => library0.so cannot run on device 0 ... amdgcn-amd-amdhsa gfx90a ... devices found: 4 x Host CPU
#include "library.h"

int main(int argc, char **argv) {
  void *library = open_library(argv[1]);
  int (*read)(int *) = (int (*)(int *))dlsym(library, "library_read"), value = 5;
  CHECK(main_runs_on_device() && call(library, "library_run") == -1 && read(&value) == 5);
  if (is_case(argc, argv, "stale")) {
#pragma omp target data map(to : value)
    read(&value);
  }
  return passed();
}
