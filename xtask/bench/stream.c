// A loop of short stream kernels on data that stays on the device. The arguments are the number of
// elements and of rounds.
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  const long n = strtol(argv[1], NULL, 10), rounds = strtol(argv[2], NULL, 10);
  double *a = calloc(n, sizeof *a), *b = calloc(n, sizeof *b), *c = calloc(n, sizeof *c);
  for (long i = 0; i < n; i++)
    a[i] = 1;
#pragma omp target data map(a[0 : n]) map(to : b[0 : n], c[0 : n])
  for (long round = 0; round < rounds; round++) {
#pragma omp target teams distribute parallel for simd
    for (long i = 0; i < n; i++)
      c[i] = a[i];
#pragma omp target teams distribute parallel for simd
    for (long i = 0; i < n; i++)
      b[i] = 0.5 * c[i];
#pragma omp target teams distribute parallel for simd
    for (long i = 0; i < n; i++)
      c[i] = a[i] + b[i];
#pragma omp target teams distribute parallel for simd
    for (long i = 0; i < n; i++)
      a[i] = c[i] - b[i];
  }
  const int is_wrong = a[n - 1] != 1;
  free(a), free(b), free(c);
  return is_wrong;
}
