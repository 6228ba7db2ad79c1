// `nowait` constructs run in the order of their dependences.
#include "check.h"

enum { CHAINS = 8, STEPS = 20 };

int main(void) {
  unsigned long values[CHAINS][2] = {0}, expected = 0;
  for (int step = 1; step <= STEPS; step++)
    expected = expected * 3 + step;
  for (int chain = 0; chain < CHAINS; chain++) {
    unsigned long *v = values[chain];
#pragma omp target enter data map(to : v[0 : 2]) nowait depend(out : v[0])
    for (int step = 1; step <= STEPS; step++) {
#pragma omp target map(tofrom : v[0 : 2]) nowait depend(inout : v[0])
      {
        ON_DEVICE();
        v[0] = v[0] * 3 + step;
      }
    }
#pragma omp target update from(v[0 : 1]) nowait depend(inout : v[0])
#pragma omp task depend(inout : v[0])
    v[1] = v[0];
#pragma omp target exit data map(release : v[0 : 2]) nowait depend(inout : v[0])
  }
#pragma omp taskwait
  for (int chain = 0; chain < CHAINS; chain++)
    CHECK(values[chain][1] == expected && !PRESENT(values[chain]));
  return passed();
}
