// A library with one kernel and one device global.
#include <omp.h>
#ifndef TAG
#define TAG 1
#endif

#pragma omp declare target
static int calls = 0;
#pragma omp end declare target
static int kept[16];

// TAG * 1000 plus the times that this copy has run on the device, or -1 on the host.
int library_run(void) {
  int result = 0;
#pragma omp target map(from : result)
  result = omp_is_initial_device() ? -1 : TAG * 1000 + ++calls;
  return result;
}

int library_read(int *value) {
  int result = 0;
#pragma omp target map(to : value[0 : 1]) map(from : result)
  result = *value;
  return result;
}

// Maps some of its own memory and never unmaps it. Returns whether that was mapped before.
int library_keep(void) {
  int was_present = omp_target_is_present(kept, omp_get_default_device());
#pragma omp target enter data map(to : kept)
  return was_present;
}

#ifdef EAGER
// These run under the dynamic loader's lock.
__attribute__((constructor)) static void opened(void) {
  if (library_run() != TAG * 1000 + 1)
    __builtin_trap();
}

__attribute__((destructor)) static void closed(void) {
  if (library_run() < TAG * 1000)
    __builtin_trap();
}
#endif
