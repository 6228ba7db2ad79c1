// Compresses a buffer at several levels and checks that each comes back unchanged.
#include <stdio.h>
#include <string.h>

#include "zstd.h"

enum { SIZE = 200000 };
static char input[SIZE], packed[2 * SIZE], output[SIZE];

int main(void) {
  unsigned state = 1;
  for (int i = 0; i < SIZE; i++) {
    state = state * 1103515245 + 12345;
    input[i] = i > 100 && state >> 28 ? input[i - 100] : (char)(state >> 16);
  }
  for (int level = 1; level <= 19; level += 3) {
    size_t size = ZSTD_compress(packed, sizeof packed, input, SIZE, level);
    if (ZSTD_isError(size) || size > SIZE / 2)
      return 1;
    memset(output, 0, SIZE);
    if (ZSTD_decompress(output, SIZE, packed, size) != SIZE || memcmp(input, output, SIZE))
      return 2;
  }
  puts("7 levels round-trip");
  return 0;
}
