// A little of everything, for the tools that watch a program.
#include "check.h"

#pragma omp declare target
int global;
#pragma omp end declare target

int main(int argc, char **argv) {
  double input[128] = {1}, output[64] = {0};
#pragma omp target enter data map(to : output) // @enter
  for (int round = 0; round < 3; round++) {
#pragma omp target teams num_teams(1) map(to : input) map(alloc : output) // @loop
    output[0] += input[0] + global;
  }
#pragma omp target update from(output) // @update
  if (is_case(argc, argv, "dump"))
    ompx_dump_mapping_tables();
#pragma omp target exit data map(release : output)
#pragma omp target map(tofrom : input, output) device(1)
  input[1] = output[1] = 1;
  int host = omp_get_initial_device();
  void *block = omp_target_alloc(16, 1);
  omp_target_memcpy(block, input, 16, 0, 0, 1, host);
  omp_target_free(block, 1);
  if (is_case(argc, argv, "later")) {
    block = omp_target_alloc(1024, 1);
    omp_target_memcpy_async(block, input, 777, 0, 0, 1, host, 0, NULL);
#pragma omp taskwait
  }
  CHECK(output[0] == 3);
  return passed();
}
