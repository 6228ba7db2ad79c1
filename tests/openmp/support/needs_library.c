// Prints what a function of a device library returns. Without that library it does not load.
#include "check.h"

#pragma omp begin declare target
int from_library(int);
#pragma omp end declare target

int main(void) {
  int value = 1;
#pragma omp target map(value)
  {
    ON_DEVICE();
    value = from_library(value);
  }
  printf("value %d\n", value);
  return passed();
}
