// Opening counting_library.c.
#include "check.h"
#include <dlfcn.h>

static inline void *open_library(const char *path) {
  void *library = dlopen(path, RTLD_NOW);
  if (!library)
    fprintf(stderr, "%s\n", dlerror());
  CHECK(library);
  return library;
}

static inline int call(void *library, const char *name) {
  return ((int (*)(void))dlsym(library, name))();
}

static inline int main_runs_on_device(void) {
  int on_host = 1;
#pragma omp target map(from : on_host)
  on_host = omp_is_initial_device();
  return !on_host;
}
