// Correct programs that a checker could take for wrong ones.
#include "check.h"

enum { N = 64 };
#define FOR for (int i = 0; i < N; i++)

static void scratch_arrays(void) {
  int scratch[N], kept[N] = {0}, sum = 0;
#pragma omp target data map(alloc : scratch) map(to : kept)
  for (int round = 0; round < 2; round++) {
#pragma omp target map(sum)
    {
      ON_DEVICE();
      FOR kept[i] = scratch[i] = i;
      FOR sum += scratch[i] + kept[i];
    }
  }
  FOR kept[i] = 1;
  CHECK(sum == 2 * N * (N - 1) && kept[3] == 1);
}

static void padding(void) {
  struct item {
    char tag;
    double value;
    unsigned low : 3, high : 2;
  } items[4], copies[4];
#pragma omp target map(from : items, copies)
  for (int i = 0; i < 4; i++) {
    items[i].value = items[i].tag = i, items[i].low = 5, items[i].high = 1;
    copies[i] = items[i];
  }
  items[0] = copies[3];
  CHECK(items[0].tag == 3 && items[0].value == 3 && items[0].low == 5);
}

static void partial_updates(void) {
  int *a = calloc(N, sizeof *a), sum = 0;
#pragma omp target data map(to : a[0:N])
  for (int step = 1; step <= 3; step++) {
    a[0] = step;
#pragma omp target update to(a[0:1])
#pragma omp target
    for (int i = 1; i < N; i++)
      a[i] = a[0] + i;
#pragma omp target update from(a[N - 1:1])
    sum += a[N - 1];
  }
  CHECK(sum == 6 + 3 * (N - 1));
  free(a);
}

// The C library is built without the checker's flags.
static void written_by_a_library(void) {
  char *text = calloc(N, 1);
  int sum = 0;
#pragma omp target data map(to : text[0:N])
  {
#pragma omp target
    FOR text[i] = 'x';
    snprintf(text, N, "%d", 100 + sum);
    CHECK(text[0] == '1' && text[3] == 0);
#pragma omp target update to(text[0:N])
#pragma omp target map(sum)
    sum = text[0] + text[1];
  }
  CHECK(sum == '1' + '0');
#pragma omp target map(to : text[0:N])
  text[1] = 'y';
  snprintf(text, N, "%d", sum);
  CHECK(text[1] == '7');
  free(text);
}

static void same_value_on_both_sides(void) {
  int a[N] = {0}, sum = 0;
#pragma omp target data map(to : a)
  {
    FOR a[i] = i;
#pragma omp target
    FOR a[i] = i;
#pragma omp target map(sum)
    FOR sum += a[i];
    CHECK(a[5] == 5 && sum == N * (N - 1) / 2);
  }
}

static void memory_used_again(void) {
  for (int round = 0; round < 3; round++) {
    int *a = calloc(N, sizeof *a);
    CHECK(a[4] == 0);
#pragma omp target map(to : a[0:N])
    a[4] = 1;
    free(a);
  }
}

static void atomics_and_unused_pointers(void) {
  int counts[4], *unused = malloc(4), is_used = 0;
#pragma omp target map(from : counts) map(to : is_used)
  {
    for (int i = 0; i < 4; i++) {
#pragma omp atomic write
      counts[i] = i;
    }
    counts[0] += is_used ? *unused : counts[3];
  }
  CHECK(counts[0] == 3 && counts[2] == 2);
  free(unused);
}

int main(void) {
  scratch_arrays();
  padding();
  partial_updates();
  written_by_a_library();
  same_value_on_both_sides();
  memory_used_again();
  atomics_and_unused_pointers();
  return passed();
}
