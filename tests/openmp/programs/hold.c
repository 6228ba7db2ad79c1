// `ompx_hold` keeps data mapped whatever the dynamic count does.
// FLAGS: -fopenmp-extensions
#include "check.h"

int main(void) {
  int a[4] = {1};
#pragma omp target data map(ompx_hold, tofrom : a)
  {
#pragma omp target enter data map(to : a)
#pragma omp target exit data map(delete : a)
#pragma omp target exit data map(release : a)
    CHECK(PRESENT(a));
#pragma omp target map(tofrom : a)
    {
      ON_DEVICE();
      a[0] = 2;
    }
    CHECK(a[0] == 1); // stale
#pragma omp target enter data map(to : a)
  }
  CHECK(a[0] == 1 && PRESENT(a));
#pragma omp target exit data map(from : a)
  CHECK(a[0] == 2 && !PRESENT(a));
  return passed();
}
