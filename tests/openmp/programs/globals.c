// `declare target` variables: one copy on each device, for good.
// RUN-22:
#include "check.h"

#pragma omp declare target
int counter = 5;
int table[3] = {1, 2, 3};
static int hidden = 0;
int *pointer;
#pragma omp end declare target
int linked[4] = {10};
#pragma omp declare target link(linked)

static int count_on(int device) {
  int result = 0;
#pragma omp target device(device) map(from : result)
  {
    ON_DEVICE();
    result = counter += table[2] + hidden; // stale
    hidden = 0;
  }
  return result;
}

int main(void) {
  CHECK(PRESENT(&counter) && !PRESENT(linked));
  counter = 1000;
  for (int device = 0; device < omp_get_num_devices(); device++)
    CHECK(count_on(device) == 8);
#pragma omp target exit data map(delete : counter)
#pragma omp target map(tofrom : counter)
  {
    ON_DEVICE();
    counter++;
  }
  CHECK(counter == 1000 && PRESENT(&counter));
#pragma omp target update from(counter)
  CHECK(counter == 9);
  table[2] = 100;
#pragma omp target update to(table)
  CHECK(count_on(0) == 109);

  int local[2] = {1, 2};
  pointer = local;
  for (int round = 0; round < 2; round++) {
#pragma omp target map(tofrom : linked, pointer[0 : 2])
    {
      ON_DEVICE();
      pointer[1] += linked[0]++;
    }
  }
  CHECK(local[1] == 23 && linked[0] == 12 && pointer == local && !PRESENT(linked));
  return passed();
}
