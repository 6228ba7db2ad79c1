// An OpenMP offload program that says where it ran.
#include <omp.h>
#include <stdio.h>

int main(void) {
  float x[1000], y[1000];
  int on_host = 1;
  for (int i = 0; i < 1000; i++)
    x[i] = y[i] = (float)i;
#pragma omp target teams distribute parallel for map(to : x) map(tofrom : y, on_host)
  for (int i = 0; i < 1000; i++) {
    y[i] += 2 * x[i];
    if (i == 0)
      on_host = omp_is_initial_device();
  }
  printf("y[999] = %g, computed %s\n", y[999], on_host ? "without a device" : "on a device");
}
