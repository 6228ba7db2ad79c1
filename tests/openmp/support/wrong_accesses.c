// One mistake for each argument, which only a look at each load and store shows.
#include "check.h"

enum { N = 64 };
struct grid {
  int n;
  double *u;
};
int factor = 1, table[N];
#pragma omp declare target to(factor, table)
int short_array[N];

#define CASE(name) static void name(double *a, double *sum)
#define FOR for (int i = 0; i < N; i++)

CASE(argument) {
#pragma omp target map(sum[0:1]) // @argument_map
  FOR *sum += a[i];              // @argument_use
}

CASE(shallow) {
  struct grid g = {N, a};
#pragma omp target map(to : g) map(sum[0:1]) // @shallow_map
  *sum = g.u[3];                             // @shallow_use
}

CASE(local) {
  double local[N] = {1}, *volatile hidden = local, *p = hidden;
  (void)a;
#pragma omp target map(sum[0:1]) // @local_map
  *sum = p[2];                   // @local_use
}

CASE(device_stale) {
#pragma omp target data map(to : a[0:N]) // @device_stale_map
  {
    a[5] = 2;
#pragma omp target map(sum[0:1])
    FOR *sum += a[i]; // @device_stale_use
  }
}

CASE(host_stale) {
#pragma omp target data map(a[8:N - 8]) // @host_stale_map
  {
#pragma omp target map(a[8:1])
    a[9] = 2;
    FOR *sum += a[i]; // @host_stale_use
  }
}

CASE(host_copy) {
  double *copy = malloc(N * sizeof *a);
#pragma omp target data map(a[0:N]) // @host_copy_map
  {
#pragma omp target
    a[9] = 2;
    memcpy(copy, a, N * sizeof *a); // @host_copy_use
  }
  fwrite(copy, 1, *sum, stdout);
}

CASE(not_returned) {
#pragma omp target map(to : a[0:N]) // @not_returned_map
  a[9] = 2;
  *sum = a[9]; // @not_returned_use
}

CASE(overwritten) {
#pragma omp target data map(a[0:N]) // @overwritten_map
  a[7] = 2;
  *sum = a[7]; // @overwritten_use
}

CASE(allocated) {
#pragma omp target map(alloc : a[0:N]) map(sum[0:1]) // @allocated_map
  FOR *sum += a[i];                                  // @allocated_use
}

CASE(incremented) {
  (void)sum;
#pragma omp target map(from : a[0:N]) // @incremented_map
  FOR a[i] += 1;                      // @incremented_use
}

CASE(hoisted) {
  double *restrict out = sum, *restrict in = a;
#pragma omp target map(from : out[0:1]) map(to : in[0:N]) // @hoisted_map
  FOR *out += in[i];                                      // @hoisted_use
}

CASE(returned) {
#pragma omp target map(from : a[0:N]) // @returned_map
  FOR if (i != 11) a[i] = i;
  FOR *sum += a[i]; // @returned_use
}

CASE(below) {
#pragma omp target map(to : a[4:8]) map(sum[0:1]) // @below_map
  *sum = a[3];                                    // @below_use
}

CASE(beyond) {
#pragma omp target map(to : a[0:5]) map(sum[0:1]) // @beyond_map
  *sum = a[5];                                    // @beyond_use
}

CASE(long_heap) {
  (void)sum;
#pragma omp target enter data map(to : a[0:N + 1]) // @long_heap_map
}

CASE(long_variable) {
  int *p = short_array;
  (void)a, (void)sum;
#pragma omp target enter data map(to : p[0:N + 1]) // @long_variable_map
}

CASE(variable_on_device) {
  (void)a;
  factor = 3;
#pragma omp target map(sum[0:1])
  *sum = factor; // @variable_on_device_use
}

CASE(variable_on_host) {
  (void)a;
#pragma omp target
  FOR table[i] = i;
  *sum = table[6]; // @variable_on_host_use
}

CASE(routine) {
  double *d = omp_target_alloc(N * sizeof *d, 0); // @routine_map
  omp_target_memcpy(d, a, 10 * sizeof *d, 0, 0, 0, omp_get_initial_device());
#pragma omp target is_device_ptr(d) map(sum[0:1])
  FOR *sum += d[i]; // @routine_use
}

int main(int argc, char **argv) {
  double *a = malloc(N * sizeof *a), sum = 0;
  FOR a[i] = 1;
#define RUN(name) is_case(argc, argv, #name) ? name(a, &sum) : (void)0
  RUN(argument), RUN(shallow), RUN(local), RUN(device_stale), RUN(host_stale), RUN(host_copy);
  RUN(not_returned), RUN(overwritten), RUN(allocated), RUN(incremented), RUN(returned), RUN(below);
  RUN(beyond), RUN(long_heap), RUN(long_variable), RUN(variable_on_device), RUN(variable_on_host);
  RUN(routine), RUN(hoisted);
  printf("%g\n", sum);
  return passed();
}
