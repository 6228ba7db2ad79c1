// A mapping mistake for `offload run --check` to find.
#include <stdio.h>

int main(void) {
  double a[64] = {0}, sum = 0;
#pragma omp target data map(to : a)
  {
    a[5] = 2; // The device's copy does not change.
#pragma omp target teams distribute parallel for reduction(+ : sum)
    for (int i = 0; i < 64; i++)
      sum += a[i];
  }
  printf("sum = %g\n", sum);
}
