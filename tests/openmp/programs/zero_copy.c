// Automatic zero-copy: a program written for separate memory runs in place.
// NEEDS: host device
// RUN-OURS: OMPX_APU_MAPS=1
#include "check.h"

#pragma omp declare target
int *pointer;
const int constant = 7;
#pragma omp end declare target
int linked = 2;
#pragma omp declare target link(linked)

int main(void) {
  int a[2] = {1, 1};
  pointer = a;
#pragma omp target map(to : pointer[0 : 2], linked)
  {
    ON_DEVICE();
    pointer[1] += constant + linked++;
  }
  CHECK(a[1] == 10 && linked == 3);
  return passed();
}
