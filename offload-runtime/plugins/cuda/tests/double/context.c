// Devices, contexts, and the checks that every call starts with.
#include "double.h"
#include <pthread.h>
#include <stdarg.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct CUctx_st contexts[16];
static int device_count;
static _Atomic pid_t owner;
static bool has_shut_down;
static const char *call;
_Thread_local CUcontext current;

void reject(const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  fprintf(stderr, "the CUDA test double rejects %s: ", call);
  vfprintf(stderr, format, arguments);
  fputc('\n', stderr);
  abort();
}

CUresult enter(const char *function, bool needs_context) {
  REQUIRE(!owner || owner == getpid(), "%s was called after a fork", function);
  pthread_mutex_lock(&mutex);
  call = function;
  REQUIRE(owner, "cuInit has not been called");
  if (has_shut_down)
    return CUDA_ERROR_DEINITIALIZED;
  REQUIRE(!needs_context || (current && current->references), "no context is current");
  return needs_context ? current->fault : CUDA_SUCCESS;
}

void leave(CUresult *unused) {
  (void)unused;
  pthread_mutex_unlock(&mutex);
}

void *create(const char *kind, size_t bytes) {
  Object *object = calloc(1, bytes);
  *object = (Object){kind, current, true};
  current->objects++;
  return object;
}

void check(const void *handle, const char *kind) {
  const Object *object = handle;
  REQUIRE(object && !strcmp(object->kind, kind), "%p is no %s", handle, kind);
  REQUIRE(object->is_alive, "use after free of a %s", kind);
  REQUIRE(object->context == current, "the %s is not of the current context", kind);
}

void destroy(void *handle, const char *kind) {
  check(handle, kind);
  ((Object *)handle)->is_alive = false;
  current->objects--;
}

static void shut_down(void) { has_shut_down = true; }

static void find_devices(void) {
  char *list = getenv("CUDA_DOUBLE_DEVICES");
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  for (list = list ? list : "90"; *list && !(visible && !*visible); list += *list == ',')
    contexts[device_count++].arch = strtol(list, &list, 10);
  if (getenv("CUDA_DOUBLE_SHUT_DOWN"))
    atexit(shut_down);
  owner = getpid();
}

CUresult cuInit(unsigned flags) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, find_devices);
  ENTER();
  LOG("init\n");
  REQUIRE(!flags, "the flags must be 0");
  return device_count ? CUDA_SUCCESS : CUDA_ERROR_NO_DEVICE;
}

CUresult cuGetErrorName(CUresult error, const char **name) {
#define NAME(code)                                                                                 \
  if (error == code)                                                                               \
  return *name = #code, CUDA_SUCCESS
  NAME(CUDA_ERROR_INVALID_VALUE);
  NAME(CUDA_ERROR_OUT_OF_MEMORY);
  NAME(CUDA_ERROR_DEINITIALIZED);
  NAME(CUDA_ERROR_INVALID_PTX);
  NAME(CUDA_ERROR_ILLEGAL_ADDRESS);
  return *name = NULL, CUDA_ERROR_INVALID_VALUE;
}

CUresult cuGetErrorString(CUresult error, const char **text) { return cuGetErrorName(error, text); }

// A CUdevice is opaque, so these differ from their ordinals.
enum { FIRST_DEVICE = 40 };

static CUcontext context_of(CUdevice device) {
  REQUIRE(device >= FIRST_DEVICE && device < FIRST_DEVICE + device_count, "no device %d", device);
  return &contexts[device - FIRST_DEVICE];
}

CUresult cuDeviceGetCount(int *count) {
  ENTER();
  return *count = device_count, CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal) {
  ENTER();
  context_of(*device = FIRST_DEVICE + ordinal);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int capacity, CUdevice device) {
  ENTER();
  snprintf(name, capacity, "Test double %d", context_of(device)->arch);
  return CUDA_SUCCESS;
}

CUresult cuDeviceGetUuid_v2(CUuuid *uuid, CUdevice device) {
  ENTER();
  for (int i = 0; i < 16; i++)
    uuid->bytes[i] = (context_of(device) - contexts) * 16 + i;
  return CUDA_SUCCESS;
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device) {
  ENTER();
  context_of(device);
  return *bytes = 80ull << 30, CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device) {
  ENTER();
#define ATTRIBUTE(name, answer)                                                                    \
  if (attribute == CU_DEVICE_ATTRIBUTE_##name)                                                     \
  return *value = answer, CUDA_SUCCESS
  int arch = context_of(device)->arch;
  ATTRIBUTE(COMPUTE_CAPABILITY_MAJOR, arch / 10);
  ATTRIBUTE(COMPUTE_CAPABILITY_MINOR, arch % 10);
  ATTRIBUTE(MAX_THREADS_PER_BLOCK, 1024);
  ATTRIBUTE(MAX_GRID_DIM_X, 0x7fffffff);
  ATTRIBUTE(MAX_GRID_DIM_Y, 65535);
  ATTRIBUTE(MAX_GRID_DIM_Z, 65535);
  ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK, DEFAULT_SHARED_BYTES);
  ATTRIBUTE(MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, MAX_SHARED_BYTES);
  ATTRIBUTE(WARP_SIZE, 32);
  ATTRIBUTE(MULTIPROCESSOR_COUNT, 132);
  ATTRIBUTE(MAX_THREADS_PER_MULTIPROCESSOR, 2048);
  ATTRIBUTE(PAGEABLE_MEMORY_ACCESS, 0);
  reject("unexpected attribute %d", attribute);
}

CUresult cuDeviceCanAccessPeer(int *can, CUdevice device, CUdevice peer) {
  ENTER();
  return *can = device != peer && context_of(device)->arch == context_of(peer)->arch, CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device) {
  ENTER();
  (*context = context_of(device))->references++;
  return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device) {
  ENTER();
  CUcontext context = context_of(device);
  REQUIRE(context->references--, "the context is not retained");
  REQUIRE(context->references || !context->objects, "%d objects leaked", context->objects);
  return CUDA_SUCCESS;
}

CUresult cuCtxGetCurrent(CUcontext *context) {
  ENTER();
  return *context = current, CUDA_SUCCESS;
}

CUresult cuCtxSetCurrent(CUcontext context) {
  ENTER();
  REQUIRE(!context || (context >= contexts && context < contexts + device_count), "no context");
  return current = context, CUDA_SUCCESS;
}

CUresult cuCtxSetLimit(CUlimit limit, size_t value) {
  ENTER_CONTEXT();
  REQUIRE(limit == CU_LIMIT_STACK_SIZE || limit == CU_LIMIT_MALLOC_HEAP_SIZE, "unexpected limit");
  LOG("%s limit %zu\n", limit == CU_LIMIT_STACK_SIZE ? "stack" : "heap", value);
  return CUDA_SUCCESS;
}

CUresult cuCtxEnablePeerAccess(CUcontext peer, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(!flags && peer != current && peer->arch == current->arch, "that is no peer");
  return CUDA_SUCCESS;
}
