// Interop objects. LLVM has none for the host device.
// NEEDS: clang 22
// RUN-OURS:
#include "check.h"

int ompx_interop_add_completion_callback(omp_interop_t, void (*)(omp_interop_t, void *), void *);

static void count(omp_interop_t interop, void *calls) { *(int *)calls += interop != NULL; }

int main(void) {
  omp_interop_t interop = omp_interop_none;
  int last = omp_get_num_devices() - 1, value = 0, calls = 0, code;
#pragma omp target map(from : value) nowait depend(out : value)
  {
    ON_DEVICE();
    value = 1;
  }
#pragma omp interop init(targetsync : interop) device(last) depend(in : value)
  CHECK(value == 1 && interop != omp_interop_none);
  CHECK(omp_get_interop_int(interop, omp_ipr_device_num, &code) == last && code == omp_irc_success);
  CHECK(omp_get_interop_str(interop, omp_ipr_vendor_name, &code) && code == omp_irc_success);
  CHECK(!omp_get_interop_ptr(interop, omp_ipr_device_num, &code) && code == omp_irc_type_int);
  CHECK(!omp_get_interop_int(interop, 5, &code) && code == omp_irc_out_of_range);
  CHECK(!strcmp(omp_get_interop_name(interop, omp_ipr_targetsync), "targetsync"));
  CHECK(!strcmp(omp_get_interop_type_desc(interop, omp_ipr_vendor), "int"));
  CHECK(!ompx_interop_add_completion_callback(interop, count, &calls));
#pragma omp interop use(interop)
  CHECK(calls == 1);
#pragma omp interop destroy(interop)
  CHECK(calls == 1 && interop == omp_interop_none);
  CHECK(!omp_get_interop_int(interop, omp_ipr_vendor, &code) && code == omp_irc_empty);
  return passed();
}
