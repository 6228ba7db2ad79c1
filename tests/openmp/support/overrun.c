// The kernel writes one element past a section of as many as the argument says.
#include <stdlib.h>

int main(int argc, char **argv) {
  int count = atoi(argv[argc - 1]), *all = calloc(2 * count, sizeof *all);
#pragma omp target map(tofrom : all[0 : count])
  all[count] = 1;
  free(all);
}
