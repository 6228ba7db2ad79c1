// Teams, threads and reductions across them.
#include "check.h"

enum { N = 100000 };
static int a[N];

int main(void) {
  long sum = 0;
#pragma omp target teams distribute parallel for map(from : a) reduction(+ : sum)
  for (int i = 0; i < N; i++) {
    ON_DEVICE();
    sum += a[i] = i;
  }
  CHECK(sum == (long)N * (N - 1) / 2 && a[N - 1] == N - 1);

  int teams = 0, threads = 0, visits = 0;
#pragma omp target teams num_teams(2) thread_limit(64) map(tofrom : teams, threads, visits)
  {
#pragma omp distribute
    for (int i = 0; i < 10; i++) {
#pragma omp parallel for
      for (int j = 0; j < 100; j++) {
        ON_DEVICE();
#pragma omp atomic
        visits++;
        if (i == 0 && j == 0)
          teams = omp_get_num_teams(), threads = omp_get_num_threads();
      }
    }
  }
  CHECK(visits == 1000 && teams >= 1 && teams <= 2 && threads >= 1 && threads <= 64);
  return passed();
}
