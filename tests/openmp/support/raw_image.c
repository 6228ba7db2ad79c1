// A device image as another compiler might write it: its kernels take no launch environment.
#include <stdint.h>

long counter = 10;
static long constructed;

void add(long *value, long amount) { *value += amount + counter + constructed; }

void construct(void) { constructed = 100; }

static long triple(long value) { return 3 * value; }
static long negate(long value) { return -value; }
static long (*const device_vtable[2])(long) = {triple, negate};
long (*const triple_pointer)(long) = triple;
const void *const vtable_pointer = device_vtable;

// The global through which clang's device runtime learns of the device.
struct {
  uint32_t debug_kind, device_count, device_number, dynamic_memory;
  uint64_t clock_hz;
  const uintptr_t (*calls)[2];
  uint64_t call_count, warps;
} __omp_rtl_device_environment;

static uintptr_t look_up(uintptr_t host) {
  for (uint64_t i = 0; i < __omp_rtl_device_environment.call_count; i++)
    if (__omp_rtl_device_environment.calls[i][0] == host)
      return __omp_rtl_device_environment.calls[i][1];
  __builtin_trap();
}

void call_indirectly(long *out, uintptr_t function, uintptr_t slot) {
  out[0] = ((long (*)(long))look_up(function))(5);
  out[1] = (*(long (**)(long))look_up(slot))(5);
  out[2] = __omp_rtl_device_environment.device_number;
}
