// One kind of waste for each argument, and ways for a profiled program to end.
#include "check.h"
#include <signal.h>
#include <unistd.h>

enum { N = 1024, STEPS = 5 };
#define CASE(name) else if (is_case(argc, argv, name))
#define EACH_STEP for (int t = 0; t < STEPS; t++)

__attribute__((noinline)) double one(double zero) { return zero + 1; }

static void leave(int signal) { exit(signal != SIGALRM); }

int main(int argc, char **argv) {
  double *a = calloc(N, sizeof *a), sum = 0;
  if (is_case(argc, argv, "duplicate")) {
    EACH_STEP {
#pragma omp target map(to : a[0:N]) // @duplicate
      (void)*(volatile double *)a;
    }
  }
  CASE("new_buffer") EACH_STEP {
    double *b = calloc(N, sizeof *b);
#pragma omp target map(to : b[0:N]) // @new_buffer
    (void)*(volatile double *)b;
  }
  CASE("round_trip") EACH_STEP {
#pragma omp target map(a[0:N]) // @round_trip
    a[t] += 1;
  }
  CASE("unused") {
#pragma omp target enter data map(to : a[0:N]) // @unused
#pragma omp target exit data map(delete : a[0:N])
  }
  CASE("replaced") {
#pragma omp target data map(alloc : a[0:N])
    EACH_STEP {
      a[t] = 1;
#pragma omp target update to(a[0:N]) // @replaced
      a[t] = 2;
#pragma omp target update to(a[0:N])
#pragma omp target
      a[0] = a[t];
    }
  }
  CASE("reset") {
#pragma omp target data map(alloc : a[0:N])
    EACH_STEP {
#pragma omp target update to(a[0:N])
#pragma omp target
      a[0] += 1;
    }
  }
  CASE("ranked") {
    double *large = calloc(2048 * N, sizeof *a);
    EACH_STEP {
#pragma omp target map(to : a[0:N], large[0:2048 * N])
      (void)*(volatile double *)a, (void)*(volatile double *)large;
    }
  }
  CASE("exit") {
    signal(SIGALRM, leave);
    for (int x = 0;;) {
#pragma omp target map(x)
      x++;
      if (x == 1)
        ualarm(3000, 0);
    }
  }
  else {
#pragma omp target map(sum)
    sum = one(sum);
    if (is_case(argc, argv, "abort"))
      abort();
    // The parent is `offload run`, when that has to stay.
    if (is_case(argc, argv, "terminate") || is_case(argc, argv, "terminate_parent")) {
      kill(is_case(argc, argv, "terminate") ? getpid() : getppid(), SIGTERM);
      sleep(100);
    }
  }
  return passed();
}
