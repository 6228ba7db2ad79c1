// Directions, reference counts, `always`, `delete` and `present`.
#include "check.h"

static void directions(void) {
  int to = 1, from = 2, both = 3, neither = 4;
#pragma omp target map(to : to) map(from : from) map(tofrom : both) map(alloc : neither)
  {
    ON_DEVICE();
    from = to + both;
    to = both = neither = 9;
  }
  CHECK(to == 1 && from == 4 && both == 9 && neither == 4); // stale
  CHECK(!PRESENT(&to) && !PRESENT(&from));
}

static void only_the_first_and_last_reference_copy(void) {
  int a[4] = {1}, seen = 0;
#pragma omp target enter data map(to : a)
  a[0] = 2;
#pragma omp target enter data map(to : a)
#pragma omp target map(tofrom : a) map(from : seen)
  {
    ON_DEVICE();
    seen = a[0]++; // stale
    a[0] += 5;
  }
  CHECK(seen == 1 && a[0] == 2);
#pragma omp target exit data map(from : a)
  CHECK(a[0] == 2 && PRESENT(a));
#pragma omp target exit data map(from : a)
  CHECK(a[0] == 7 && !PRESENT(a));
#pragma omp target exit data map(from : a)
  CHECK(a[0] == 7);
}

static void always_and_update(void) {
  int a[4] = {1, 1, 1, 1};
#pragma omp target data map(to : a)
  {
    a[0] = a[1] = a[2] = 2;
#pragma omp target update to(a[2 : 1])
#pragma omp target map(always, tofrom : a[0 : 1])
    {
      ON_DEVICE();
      a[0] = a[0] * 100 + (&a[0])[1] * 10 + (&a[0])[2]; // stale
    }
    CHECK(a[0] == 212 && a[1] == 2);
#pragma omp target update from(a[1 : 1])
    CHECK(a[1] == 1 && a[2] == 2);
  }
#pragma omp target update from(a)
  CHECK(a[0] == 212);
}

static void delete_ignores_the_count(void) {
  int a[4] = {0};
  for (int i = 0; i < 3; i++) {
#pragma omp target enter data map(alloc : a)
  }
#pragma omp target exit data map(release : a)
  CHECK(PRESENT(a + 3));
#pragma omp target exit data map(delete : a[1 : 1])
  CHECK(!PRESENT(a));
}

static void implicit_maps_use_the_present_part(void) {
  int a[8] = {0, 1, 2, 3, 4, 5, 6, 7};
#pragma omp target data map(tofrom : a[2 : 3])
#pragma omp target
  {
    ON_DEVICE();
    a[3] += 30;
  }
  CHECK(a[3] == 33 && a[7] == 7);
}

static void present_data(void) {
  int a[4] = {5};
#pragma omp target data map(tofrom : a)
  {
#pragma omp target update to(present : a)
#pragma omp target map(present, alloc : a)
    {
      ON_DEVICE();
      a[0]++;
    }
  }
  CHECK(a[0] == 6);
}

int main(void) {
  directions();
  only_the_first_and_last_reference_copy();
  always_and_update();
  delete_ignores_the_count();
  implicit_maps_use_the_present_part();
  present_data();
  return passed();
}
