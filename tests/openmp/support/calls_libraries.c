// Opens each argument, and calls its `run`. It needs no OpenMP itself.
#include "check.h"
#include <dlfcn.h>

int main(int argc, char **argv) {
  for (int i = 1; i < argc; i++) {
    void *library = dlopen(argv[i], RTLD_NOW | RTLD_LOCAL);
    if (!library)
      fprintf(stderr, "%s\n", dlerror());
    CHECK(library);
    ((void (*)(void))dlsym(library, "run"))();
  }
  return passed();
}
