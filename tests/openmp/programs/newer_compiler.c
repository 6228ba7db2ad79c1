// What a later compiler may emit is refused by name.
// NEEDS: host device
// PLAIN-LIBRARY: raw_image.c
// RUN-OURS: known
// RUN-OURS: version => kernel arguments of version 4, and only
// RUN-OURS: flag => kernel arguments with the unknown flags 0x10
// RUN-OURS: low_bit => has the unknown map type bits 0x800;
// RUN-OURS: high_bit => has the unknown map type bits 0x10000;
// RUN-OURS: entry => an entry of its table has the unknown flags 0x40
// RUN-OURS: requires => the unknown `requires` bits 0x100
#include "raw_abi.h"

static char add;

int main(int argc, char **argv) {
#define IF(name, bits) (is_case(argc, argv, name) ? bits : 0)
  static struct entry entries[] = {{0, 1, OPENMP, 0, &add, "add", 0, 0, NULL},
                                   {0, 1, OPENMP, REQUIRES, NULL, "", 0, 1, NULL}};
  entries[0].flags = IF("entry", 0x40);
  entries[1].data |= IF("requires", 0x100);
  __tgt_register_lib(describe(argv[1], entries, sizeof entries));
  long value = 0;
  void *items[] = {&value, (void *)1};
  int64_t sizes[] = {8, 8};
  int64_t types[] = {TO | FROM | PARAM | IF("low_bit", 0x800), LITERAL | PARAM | IF("high_bit", 0x10000)};
  struct kernel_arguments arguments = {
      .version = 2 + IF("version", 2), .count = 2, .bases = items, .starts = items,
      .sizes = sizes, .types = types, .flags = IF("flag", 0x10)};
  CHECK(!__tgt_target_kernel(NULL, 0, -1, 0, &add, &arguments) && value == 11);
  return passed();
}
