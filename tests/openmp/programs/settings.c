// LLVM's settings work, or get a warning.
// NEEDS: clang 22
// NEEDS: host device
// RUN-22: unattached
// RUN-22: LIBOMPTARGET_TREAT_ATTACH_AUTO_AS_ALWAYS=1 attached
// RUN-OURS: LIBOMPTARGET_MAP_FORCE_ATOMIC=false LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD=64 unattached
// RUN-OURS: LIBOMPTARGET_NUM_INITIAL_STREAMS=4 unattached ~> ignoring LIBOMPTARGET_NUM_INITIAL_STREAMS: streams
// RUN-OURS: LIBOMPTARGET_INFOS=1 unattached ~> ignoring LIBOMPTARGET_INFOS: this runtime has no such
// RUN-OURS: LIBOMPTARGET_MEMORY_MANAGER_THRESHOLD=8k unattached ~> "8k": expected a number of bytes
#include "check.h"

static int *pointer;

int main(int argc, char **argv) {
  int data[4] = {0}, *seen = NULL;
  pointer = data;
#pragma omp target enter data map(to : data)
#pragma omp target enter data map(to : pointer)
#pragma omp target enter data map(to : pointer[0 : 4])
  CHECK(!omp_target_memcpy(&seen, omp_get_mapped_ptr(&pointer, 0), sizeof seen, 0, 0,
                           omp_get_initial_device(), 0));
  CHECK(seen == (is_case(argc, argv, "attached") ? omp_get_mapped_ptr(data, 0) : data));
#pragma omp target exit data map(delete : pointer, data)
  return passed();
}
