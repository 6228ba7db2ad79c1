// A child forked while other threads offload can offload too, and has its parent's mappings.
// NEEDS: host device
// RUN-OURS:
#include "check.h"
#include <pthread.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

enum { SHARED = 1 << 14 };
static int shared[SHARED] = {[SHARED - 1] = 1};
static atomic_int is_over;

static void add_shared(int *sum) {
#pragma omp target map(to : shared) map(tofrom : sum[0 : 1])
  {
    ON_DEVICE();
    *sum += shared[SHARED - 1];
  }
}

static void *churn(void *unused) {
  for (int sum = 0; !is_over;)
    add_shared(&sum);
  return unused;
}

int main(void) {
  int kept = 5;
#pragma omp target enter data map(to : kept)
  pthread_t threads[2];
  for (int i = 0; i < 2; i++)
    CHECK(!pthread_create(&threads[i], NULL, churn, NULL));
  for (int round = 0; round < 100; round++) {
    pid_t child = fork();
    if (!child) {
      alarm(20);
      add_shared(&kept);
#pragma omp target update from(kept)
      _exit(kept);
    }
    int status;
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status) && WEXITSTATUS(status) == 6);
  }
  is_over = 1;
  for (int i = 0; i < 2; i++)
    pthread_join(threads[i], NULL);
#pragma omp target exit data map(from : kept)
  CHECK(kept == 5);
  return passed();
}
