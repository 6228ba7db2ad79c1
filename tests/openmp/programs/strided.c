// Non-contiguous updates copy exactly their elements.
// RUN: columns
// RUN-OURS: partial
// RUN-OURS: offset
// RUN-OURS: variable
// RUN-OURS: bytes
#include "check.h"

enum { ROWS = 6, COLUMNS = 8 };
static int m[ROWS][COLUMNS];

static int hit(int index, int first, int count, int step) {
  return index >= first && (index - first) % step == 0 && (index - first) / step < count;
}

static void expect(int r0, int rows, int r_step, int c0, int columns, int c_step) {
  for (int r = 0; r < ROWS; r++)
    for (int c = 0; c < COLUMNS; c++)
      CHECK(m[r][c] == (hit(r, r0, rows, r_step) && hit(c, c0, columns, c_step) ? 1 + r + c : 0)); // stale
  memset(m, 0, sizeof m);
}

int main(int argc, char **argv) {
#pragma omp target enter data map(alloc : m)
#pragma omp target
  {
    ON_DEVICE();
    for (int r = 0; r < ROWS; r++)
      for (int c = 0; c < COLUMNS; c++)
        m[r][c] = 1 + r + c;
  }
  if (is_case(argc, argv, "columns")) {
#pragma omp target update from(m[1 : 3][0 : 3 : 3])
    expect(1, 3, 1, 0, 3, 3);
  } else if (is_case(argc, argv, "partial")) {
    // LLVM copies one element of each row.
#pragma omp target update from(m[0 : 2 : 3][2 : 4])
    expect(0, 2, 3, 2, 4, 1);
#pragma omp target update from(m[1 : 2][0 : 4 : 2])
    expect(1, 2, 1, 0, 4, 2);
#if __clang_major__ > 21 // Older ones take whole rows for contiguous, whatever their stride.
#pragma omp target update from(m[0 : 3 : 2][0 : 8])
    expect(0, 3, 2, 0, 8, 1);
#endif
  } else if (is_case(argc, argv, "offset")) {
    // LLVM multiplies the first index by the stride.
#pragma omp target update from(m[2 : 2][1 : 3 : 2])
    expect(2, 2, 1, 1, 3, 2);
#if __clang_major__ > 22 // Older ones cannot say where these start.
#pragma omp target update from(m[1 : 2 : 2][1 : 3 : 2])
    expect(1, 2, 2, 1, 3, 2);
#endif
  } else if (is_case(argc, argv, "bytes")) {
    char b[5][4];
    memset(b, 1, sizeof b);
#pragma omp target data map(to : b)
    {
      memset(b, 0, sizeof b);
#pragma omp target update from(b[1 : 3][0 : 1])
    }
    for (int i = 0; i < 20; i++)
      CHECK(b[i / 4][i % 4] == hit(i, 4, 3, 4)); // stale
  } else {
    // The compiler passes a size in bytes where the number of dimensions belongs.
    int columns = argc + 3;
#pragma omp target update from(m[0 : 2 : 2][1 : columns])
    expect(0, 2, 2, 1, columns, 1);
  }
#pragma omp target exit data map(delete : m)
  return passed();
}
