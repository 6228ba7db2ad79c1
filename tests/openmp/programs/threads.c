// Many host threads map the same data and their own at once.
#include "check.h"
#include <pthread.h>

enum { THREADS = 8, ROUNDS = 300, SHARED = 20000 };
static int shared[SHARED];

static void *work(void *seed) {
  long own[4] = {(long)seed};
  for (int round = 0; round < ROUNDS; round++) {
    // Whoever finds `shared` present must find it whole.
#pragma omp target map(to : shared) map(tofrom : own)
    {
      ON_DEVICE();
      own[0] += shared[0] + shared[SHARED - 1];
    }
  }
  CHECK(own[0] == (long)seed + 3 * ROUNDS && !PRESENT(own));
  return NULL;
}

int main(void) {
  shared[0] = 1;
  shared[SHARED - 1] = 2;
  pthread_t threads[THREADS];
  for (long i = 0; i < THREADS; i++)
    CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  CHECK(!PRESENT(shared));
  return passed();
}
