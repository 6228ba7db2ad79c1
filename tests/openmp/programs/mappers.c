// User-defined mappers.
// RUN: common
// RUN-22: nested
// RUN-OURS: counts
// RUN-OURS: modifiers
// RUN-OURS: many
#include "check.h"

typedef struct {
  int length;
  double *data;
} Vec;
#pragma omp declare mapper(Vec v) map(v, v.data[0 : v.length])
#pragma omp declare mapper(header : Vec v) map(v.length)

typedef struct {
  int tag;
  Vec vec;
} Tagged;
#pragma omp declare mapper(Tagged t) map(t.tag, t.vec)

typedef struct {
  long in, scratch, out;
} Cell;
#pragma omp declare mapper(Cell c) map(to : c.in) map(from : c.out)

static void deep_copy(int n) {
  Vec *v = malloc(n * sizeof *v);
  double *data = calloc(n, 2 * sizeof *data);
  for (int i = 0; i < n; i++)
    v[i] = (Vec){2, data + 2 * i};
#pragma omp target map(tofrom : v[0 : n])
  {
    ON_DEVICE();
    for (int i = 0; i < n; i++)
      v[i].data[1] = i + v[i].length;
  }
  for (int i = 0; i < n; i++)
    CHECK(v[i].data == data + 2 * i && v[i].data[1] == i + 2 && !PRESENT(v[i].data));
  free(data);
  free(v);
}

static void nested_named_and_updated(void) {
  double data[2] = {1, 2};
  Tagged t = {7, {2, data}};
#pragma omp target enter data map(to : t)
  data[0] = 10;
#pragma omp target update to(t)
#pragma omp target
  {
    ON_DEVICE();
    t.vec.data[1] += t.vec.data[0] + t.tag;
  }
  CHECK(data[1] == 2); // stale
#pragma omp target exit data map(from : t)
  CHECK(data[1] == 19 && t.vec.data == data && !PRESENT(data));

  Vec v = {2, data};
#pragma omp target data map(mapper(header), to : v)
  CHECK(PRESENT(&v.length) && !PRESENT(data));
}

// LLVM counts the array once for each element, and so never unmaps it.
static void one_count_for_each_construct(void) {
  Cell grid[6];
  for (int k = 0; k < 6; k++)
    grid[k] = (Cell){k, 0, -1};
#pragma omp target map(tofrom : grid)
  {
    ON_DEVICE();
    for (int k = 0; k < 6; k++)
      grid[k].out = 10 * grid[k].in;
  }
  for (int k = 0; k < 6; k++)
    CHECK(grid[k].out == 10 * k && !PRESENT(&grid[k]));
}

static void modifiers_reach_the_mapped_members(void) {
  double data[1] = {1};
  Vec v = {1, data};
#pragma omp target enter data map(to : v)
#pragma omp target enter data map(to : v)
  data[0] = 2;
#pragma omp target map(always, tofrom : v)
  {
    ON_DEVICE();
    v.data[0] *= 10;
  }
  CHECK(data[0] == 20 && v.data == data);
#pragma omp target exit data map(delete : v)
  CHECK(!PRESENT(&v) && !PRESENT(data));
}

int main(int argc, char **argv) {
  if (is_case(argc, argv, "common")) {
    deep_copy(1);
    deep_copy(50);
  } else if (is_case(argc, argv, "nested")) {
    nested_named_and_updated();
  } else if (is_case(argc, argv, "counts")) {
    one_count_for_each_construct();
  } else if (is_case(argc, argv, "modifiers")) {
    modifiers_reach_the_mapped_members();
  } else {
    // More components than the 16 bits of "member of" can number.
    deep_copy(30000);
  }
  return passed();
}
