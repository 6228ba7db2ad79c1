// Illegal constructs end the program, and name the variable, the line and the cause.
// RUN: extend => @extend: in main: cannot map `a[2:6]` (24 bytes ... extends the mapping of `a[0:4]`
// RUN: present => @present: ... `a` (32 bytes ... has the `present` modifier, but is not mapped
// RUN: update => @update: ... `a[0:2]` ... has the `present` modifier
// RUN: device => @device: ... there is no device 99: the devices are 0 to
// RUN-OURS: negative => @negative: ... `p[0:length]` ... has the impossible size -4
// RUN-OURS: huge => @huge: ... cannot map `p[0:huge]` ... cannot allocate
// RUN-OURS: routine ~> omp_target_alloc: there is no device 99
// RUN-OURS: OMP_TARGET_OFFLOAD=mandatory routine => omp_target_alloc: there is no device 99
// RUN-OURS: allocate => omp_target_alloc: the device is `omp_invalid_device`
// RUN-OURS: free => omp_target_free: the device is `omp_invalid_device`
// RUN-OURS: copy => omp_target_memcpy: the device is `omp_invalid_device`
// RUN-OURS: look_up => omp_get_mapped_ptr: the device is `omp_invalid_device`
#include "check.h"

enum { INVALID = -2 };

int main(int argc, char **argv) {
  int a[8] = {0}, *p = a, length = 1 - argc;
  size_t huge = (size_t)argc << 56;
  if (is_case(argc, argv, "extend")) {
#pragma omp target enter data map(to : a[0:4])
#pragma omp target enter data map(to : a[2:6]) // @extend
  } else if (is_case(argc, argv, "present")) {
#pragma omp target map(present, tofrom : a) // @present
    a[0] = 1;
  } else if (is_case(argc, argv, "update")) {
#pragma omp target update from(present : a[0:2]) // @update
  } else if (is_case(argc, argv, "device")) {
#pragma omp target device(99) // @device
    a[0] = 1;
  } else if (is_case(argc, argv, "negative")) {
#pragma omp target enter data map(to : p[0:length]) // @negative
  } else if (is_case(argc, argv, "huge")) {
#pragma omp target enter data map(alloc : p[0:huge]) // @huge
  } else if (is_case(argc, argv, "allocate")) {
    omp_target_alloc(0, INVALID);
  } else if (is_case(argc, argv, "free")) {
    omp_target_free(NULL, INVALID);
  } else if (is_case(argc, argv, "copy")) {
    omp_target_memcpy(a, a + 1, 4, 0, 0, omp_get_initial_device(), INVALID);
  } else if (is_case(argc, argv, "look_up")) {
    omp_get_mapped_ptr(a, INVALID);
  } else {
    CHECK(omp_target_alloc(8, 99) == NULL);
  }
  return passed();
}
