// A private copy of an array whose size is known only at run time.
// NEEDS: host device
#include "check.h"

int main(int argc, char **argv) {
  int n = argc + strlen(argv[0]), sized[n], last = 0;
  sized[n - 1] = 100;
#pragma omp target firstprivate(sized) map(from : last)
  {
    ON_DEVICE();
    last = sized[n - 1]++;
  }
  CHECK(last == 100 && sized[n - 1] == 100);
  return passed();
}
