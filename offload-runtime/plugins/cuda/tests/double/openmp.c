// What clang's device runtime would read when a kernel starts, which the twin does not need.
#include "double.h"

typedef struct {
  uint32_t debug_kind, device_count, device_number, dynamic_memory_bytes;
  uint64_t clock_hz, calls, call_count, warps;
} DeviceEnvironment;

typedef struct {
  uint8_t flags[4];
  int32_t min_threads, max_threads, min_teams, max_teams, reduction_bytes, reduction_slots;
} KernelEnvironment;

typedef struct {
  uint32_t arrived, round;
  uint64_t buffer;
} LaunchEnvironment;

static void *variable(CUmodule module, const char *prefix, const char *suffix) {
  char name[1000];
  snprintf(name, sizeof name, "%s%s", prefix, suffix);
  const Elf64_Sym *symbol = find_symbol(module, name, STT_OBJECT);
  return symbol ? variable_of(module, symbol) : NULL;
}

static void walk_array(CUmodule module, const char *array, bool is_backwards) {
  uint64_t *start = *(void **)variable(module, array, "_start");
  uint64_t *end = *(void **)variable(module, array, "_end");
  check_range((uintptr_t)start, (end - start) * sizeof *start, true);
  for (long i = 0; i < end - start; i++)
    LOG("call %s\n", function_at(module, is_backwards ? end[-1 - i] : start[i]));
}

void check_openmp_launch(CUfunction function, const uint64_t *arguments) {
  CUmodule module = function->module;
  DeviceEnvironment *device = variable(module, "__omp_rtl_device_environment", "");
  if (device) {
    REQUIRE(device->device_number < device->device_count, "the device environment is not set");
    uint64_t (*calls)[2] = (void *)device->calls;
    if (device->call_count)
      check_range(device->calls, device->call_count * sizeof *calls, true);
    for (size_t i = 1; i < device->call_count; i++)
      REQUIRE(calls[i - 1][0] < calls[i][0], "the indirect call table is not sorted");
    LOG("device %u of %u clock=%zu calls=%zu warps=%zu\n", device->device_number,
        device->device_count, device->clock_hz, device->call_count, device->warps);
  }
  KernelEnvironment *kernel = variable(module, function->name, "_kernel_environment");
  if (kernel && kernel->reduction_bytes) {
    LaunchEnvironment *launch = (void *)arguments[0];
    size_t bytes = (size_t)kernel->reduction_bytes * kernel->reduction_slots;
    check_range(arguments[0], sizeof *launch, true);
    REQUIRE(!launch->arrived && !launch->round, "the reduction's counters are not zero");
    check_range(launch->buffer, bytes, true);
    // Spoiled, so that the next launch cannot rely on what this one leaves.
    memset((void *)launch->buffer, 0xCD, bytes);
    launch->arrived = launch->round = 1;
    LOG("reduction of %zu bytes\n", bytes);
  }
  if (!strcmp(function->name, "nvptx$device$init"))
    walk_array(module, "__init_array", false);
  if (!strcmp(function->name, "nvptx$device$fini"))
    walk_array(module, "__fini_array", true);
}
