// The library in the argument sees what this program has mapped.
#include "library.h"

int main(int argc, char **argv) {
  int (*read)(int *) = (int (*)(int *))dlsym(open_library(argv[argc - 1]), "library_read");
  int value = 1;
#pragma omp target data map(to : value)
  {
    value = 2;
    CHECK(read(&value) == 1);
  }
  return passed();
}
