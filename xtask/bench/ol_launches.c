// Launches `add(long *total, long n)` through liboffload and waits for it, ROUNDS times. Prints the
// platform and the nanoseconds for each.

#include <stdbool.h>

#include <dlfcn.h>
#include <offload/OffloadAPI.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static char image[1 << 20];
static size_t image_size;
static ol_device_handle_t device, host;

static void check(ol_result_t error) {
  if (error) {
    (void)fprintf(stderr, "%s\n", error->Details);
    exit(1);
  }
}

/// The host comes last.
static bool choose(ol_device_handle_t found, void *unused) {
  (void)unused;
  bool is_valid;
  check(olIsValidBinary(found, image, image_size, &is_valid));
  device = is_valid ? found : device, host = found;
  return true;
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e9 + (double)time.tv_nsec;
}

int main(int argc, char **argv) {
  FILE *file = argc == 3 ? fopen(argv[1], "rb") : NULL;
  if (!file) {
    (void)fputs("usage: ol_launches IMAGE ROUNDS\n", stderr);
    return 2;
  }
  image_size = fread(image, 1, sizeof image, file);
  (void)fclose(file);
  long rounds = strtol(argv[2], NULL, 10), total = 0;
  ol_program_handle_t program;
  ol_platform_handle_t platform;
  ol_symbol_handle_t kernel;
  ol_queue_handle_t queue;
  struct { void *total; long n; } args = {NULL, 5};
  ol_kernel_launch_size_args_t one = {1, {1, 1, 1}, {1, 1, 1}, 0};
  check(olInit());
  check(olIterateDevices(choose, NULL));
  check(olCreateProgram(device, image, image_size, &program));
  check(olGetSymbol(program, "add", OL_SYMBOL_KIND_KERNEL, &kernel));
  check(olCreateQueue(device, &queue));
  check(olMemAlloc(device, OL_ALLOC_TYPE_DEVICE, sizeof total, &args.total));
  check(olMemFill(queue, args.total, 1, "", sizeof total));
  check(olLaunchKernel(queue, device, kernel, &args, sizeof args, &one));
  check(olMemcpy(queue, &total, host, args.total, device, sizeof total));
  check(olSyncQueue(queue));
  if (total != args.n)
    return 1;

  // From here on the simulator skips kernels, which leaves the host's work.
  void *driver = dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD);
  void (*set_kernels)(unsigned, int) = driver ? (void (*)(unsigned, int))dlsym(driver, "offloadSimSetKernels") : NULL;
  if (set_kernels)
    set_kernels(0, 0);
  double start = now();
  for (long round = 0; round < rounds; round++) {
    check(olLaunchKernel(queue, device, kernel, &args, sizeof args, &one));
    check(olSyncQueue(queue));
  }
  double each = (now() - start) / (double)rounds;
  char name[64];
  check(olGetDeviceInfo(device, OL_DEVICE_INFO_PLATFORM, sizeof(void *), &platform));
  check(olGetPlatformInfo(platform, OL_PLATFORM_INFO_NAME, sizeof name, name));
  printf("%s %.1f\n", name, each);
  check(olMemFree(args.total));
  check(olDestroyQueue(queue));
  check(olDestroyProgram(program));
  check(olShutDown());
}
