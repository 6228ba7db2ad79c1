// One mapping mistake for each argument, for `offload run --check`.
#include "check.h"
#include <sys/mman.h>

int main(int argc, char **argv) {
  int *a = calloc(2048, sizeof *a), n = 50 * argc;
  if (is_case(argc, argv, "next")) {
#pragma omp target map(tofrom : a[0:n]) // @next
    a[n] = 1;
  } else if (is_case(argc, argv, "far")) {
#pragma omp target map(tofrom : a[0:n]) // @far
    a[2000] = 1;
  } else if (is_case(argc, argv, "before")) {
#pragma omp target map(tofrom : a[8:n]) // @before
    a[7] = 1;
  } else if (is_case(argc, argv, "never")) {
    for (int round = 0; round < 3; round++) {
#pragma omp target map(from : a[0:n]) // @never
      if (n < 0)
        a[0] = 1;
    }
  } else if (is_case(argc, argv, "partly")) {
#pragma omp target map(from : a[0:n]) // @partly
    for (int i = 0; i < n - 1; i++)
      a[i] = i;
  } else if (is_case(argc, argv, "dropped")) {
#pragma omp target map(to : a[0:n]) // @dropped
    a[3] = 1;
  } else if (is_case(argc, argv, "pointer")) {
#pragma omp target // @pointer
    if (n < 0)
      a[0] = 1;
  } else if (is_case(argc, argv, "long")) {
    char *edge = mmap(0, 2 << 16, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    mprotect(edge, 1 << 16, PROT_READ);
    edge += (1 << 16) - 10;
#pragma omp target enter data map(to : edge[0:n]) // @long
  } else if (is_case(argc, argv, "live")) {
#pragma omp target enter data map(to : a[0:n]) // @live
  } else if (is_case(argc, argv, "crash")) {
    *(volatile int *)(uintptr_t)n = 1;
  } else {
    // None of this is a mistake.
    struct {
      char tag;
      double value;
    } padded[4];
#pragma omp target map(from : padded) map(alloc : a[0:n])
    for (int i = 0; i < 4; i++)
      padded[i].value = padded[i].tag = a[i] = i;
  }
  return passed();
}
