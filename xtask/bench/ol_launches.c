// Launches `add(long *total, long n)` through liboffload and waits for it, ROUNDS times. Prints the
// nanoseconds for each, those for CUDA's two driver calls alone, and the platform.

#include <stdbool.h>

#include <cuda.h>
#include <dlfcn.h>
#include <offload/OffloadAPI.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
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

static void check_driver(CUresult status) {
  if (status) {
    (void)fprintf(stderr, "the driver's status is %d\n", status);
    exit(1);
  }
}

// The program does not link the driver, which the host device must do without.
#define DRIVER(name) ((__typeof__(&(name)))dlsym(driver, #name))

static struct {
  __typeof__(&cuLaunchKernel) launch;
  __typeof__(&cuStreamSynchronize) synchronize;
  CUfunction kernel;
  CUstream stream;
} direct;

static void prepare_direct(void *driver) {
  CUdevice first;
  CUcontext context;
  CUmodule module;
  check_driver(DRIVER(cuDeviceGet)(&first, 0));
  check_driver(DRIVER(cuDevicePrimaryCtxRetain)(&context, first));
  check_driver(DRIVER(cuCtxSetCurrent)(context));
  check_driver(DRIVER(cuModuleLoadData)(&module, image));
  check_driver(DRIVER(cuModuleGetFunction)(&direct.kernel, module, "add"));
  check_driver(DRIVER(cuStreamCreate)(&direct.stream, CU_STREAM_NON_BLOCKING));
  direct.launch = DRIVER(cuLaunchKernel), direct.synchronize = DRIVER(cuStreamSynchronize);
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
  ol_platform_handle_t platform;
  char name[64];
  check(olGetDeviceInfo(device, OL_DEVICE_INFO_PLATFORM, sizeof(void *), &platform));
  check(olGetPlatformInfo(platform, OL_PLATFORM_INFO_NAME, sizeof name, name));
  bool is_cuda = strcmp(name, "CUDA") == 0;
  if (is_cuda)
    prepare_direct(driver);
  size_t size = sizeof args;
  void *extra[] = {CU_LAUNCH_PARAM_BUFFER_POINTER, &args, CU_LAUNCH_PARAM_BUFFER_SIZE, &size, CU_LAUNCH_PARAM_END};
  // The machine's speed drifts, so the two ways take short turns.
  long turn = rounds < 200 ? rounds : 200;
  double through = 0, alone = 0;
  for (long round = 0; round < rounds; round += turn) {
    double start = now();
    for (int i = 0; i < turn; i++) {
      check(olLaunchKernel(queue, device, kernel, &args, sizeof args, &one));
      check(olSyncQueue(queue));
    }
    double middle = now();
    for (int i = 0; is_cuda && i < turn; i++) {
      check_driver(direct.launch(direct.kernel, 1, 1, 1, 1, 1, 1, 0, direct.stream, NULL, extra));
      check_driver(direct.synchronize(direct.stream));
    }
    through += middle - start, alone += now() - middle;
  }
  printf("%.1f %.1f %s\n", through / (double)rounds, alone / (double)rounds, name);
  check(olMemFree(args.total));
  check(olDestroyQueue(queue));
  check(olDestroyProgram(program));
  check(olShutDown());
}
