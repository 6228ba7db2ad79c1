// With elements of one byte, row 8 from clang 22 has the descriptor of row 1 from clang 23.
#include "check.h"

void run(void) {
  static char m[12][8];
  memset(m, 1, sizeof m);
#pragma omp target data map(to : m)
  {
    memset(m, 0, sizeof m);
#pragma omp target update from(m[1 : 2][2 : 3])
#pragma omp target update from(m[8 : 2][2 : 3])
  }
  for (int r = 0; r < 12; r++)
    for (int c = 0; c < 8; c++)
      CHECK(m[r][c] == ((r == 1 || r == 2 || r == 8 || r == 9) && c >= 2 && c < 5));
}
