// Sixteen threads map, launch, update and reload libraries, and check every result.
// NEEDS: host device
// LIBRARY: counting_library.c -DTAG=1
// LIBRARY: counting_library.c -DTAG=2 -DEAGER
// RUN-OURS: 1
#include "library.h"
#include <pthread.h>

enum { THREADS = 16, SHARED = 4096 };
static long shared[SHARED];
static char **libraries;
static double deadline;
static _Atomic long steps;

typedef struct {
  int length;
  long *data;
} Vec;
#pragma omp declare mapper(Vec v) map(v, v.data[0 : v.length])

static void step(unsigned choice, int device) {
  long own[8] = {choice}, index = choice % SHARED;
  Vec vec = {8, own};
  switch (choice % 16) {
  case 0: {
    int which = choice / 16 % 2;
    void *library = open_library(libraries[which]);
    // Other threads may be counting in the same copy.
    CHECK(call(library, "library_run") > (which + 1) * 1000);
    dlclose(library);
    return;
  }
  case 1 ... 5:
#pragma omp target map(to : shared) map(tofrom : own) device(device)
  {
    ON_DEVICE();
    own[0] += shared[index];
  } break;
  case 6 ... 9:
#pragma omp target map(to : shared) map(tofrom : vec) device(device)
  {
    ON_DEVICE();
    vec.data[0] += shared[index];
  } break;
  default:
#pragma omp target data map(to : shared) map(alloc : own) device(device)
  {
#pragma omp target update to(own, shared[0 : 1]) device(device)
#pragma omp target device(device)
    {
      ON_DEVICE();
      own[0] += shared[index];
    }
#pragma omp target update from(own) device(device)
  }
  }
  CHECK(own[0] == choice + 3 * index && vec.data == own && !omp_target_is_present(own, device));
}

static void *work(void *thread) {
  unsigned seed = (uintptr_t)thread;
  do {
    step(rand_r(&seed), rand_r(&seed) % 2);
    steps++;
  } while (omp_get_wtime() < deadline);
  return NULL;
}

// The last argument is the number of seconds.
int main(int argc, char **argv) {
  CHECK(argc == 4);
  libraries = argv + 1;
  deadline = omp_get_wtime() + atof(argv[3]);
  for (int i = 0; i < SHARED; i++)
    shared[i] = 3 * i;
  pthread_t threads[THREADS];
  for (long i = 0; i < THREADS; i++)
    CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
  for (int i = 0; i < THREADS; i++)
    pthread_join(threads[i], NULL);
  CHECK(!omp_target_is_present(shared, 0) && !omp_target_is_present(shared, 1));
  printf("%ld steps\n", steps);
  return passed();
}
