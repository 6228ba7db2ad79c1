// Memory, copies and fills. A freed address is never used again.
#include "double.h"
#include <search.h>
#include <sys/mman.h>

static void *blocks;

static int by_range(const void *left, const void *right) {
  const Block *a = left, *b = right;
  return (a->start >= b->start + b->bytes) - (a->start + a->bytes <= b->start);
}

static Block *add_block(BlockKind kind, void *start, size_t bytes) {
  Block *block = create("block", sizeof *block);
  block->kind = kind, block->start = (uintptr_t)start, block->bytes = bytes;
  REQUIRE(*(Block **)tsearch(block, &blocks, by_range) == block, "%p overlaps a block", start);
  return block;
}

static Block *block_at(uintptr_t address) {
  Block **found = tfind(&(Block){.start = address, .bytes = 1}, &blocks, by_range);
  return found ? *found : NULL;
}

void add_variable(CUmodule module, void *start, size_t bytes) {
  if (block_at((uintptr_t)start))
    return;
  Block *block = add_block(VARIABLE, start, bytes);
  block->next = module->variables;
  module->variables = block;
}

void remove_variables(CUmodule module) {
  for (Block *block = module->variables; block; block = block->next)
    destroy(block, "block");
}

void check_not_freed(uintptr_t address) {
  Block *block = block_at(address);
  REQUIRE(!block || block->object.is_alive, "use after free of %#zx", address);
}

void check_range(uintptr_t start, size_t bytes, bool is_on_device) {
  Block *block = block_at(start);
  check_not_freed(start);
  bool is_host_memory = !block || (block->kind != DEVICE && block->kind != VARIABLE);
  REQUIRE(is_on_device ? block != NULL : is_host_memory, "%#zx is on the wrong side", start);
  REQUIRE(!block || start + bytes <= block->start + block->bytes, "%zu bytes overrun", bytes);
}

static CUresult allocate(BlockKind kind, void *result, size_t bytes) {
  REQUIRE(bytes, "the size is 0");
  void *start = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (start == MAP_FAILED)
    return CUDA_ERROR_OUT_OF_MEMORY;
  // New memory is not zeroed.
  memset(start, 0xCD, bytes < 65536 ? bytes : 65536);
  add_block(kind, start, bytes);
  memcpy(result, &start, sizeof start);
  return CUDA_SUCCESS;
}

static CUresult release(uintptr_t start, BlockKind kind, BlockKind other_kind) {
  Block *block = block_at(start);
  REQUIRE(block && block->start == start && (block->kind == kind || block->kind == other_kind),
          "%#zx is not the start of such a block", start);
  destroy(block, "block");
  // Registered memory is the application's again.
  if (kind == REGISTERED)
    tdelete(block, &blocks, by_range);
  else
    mmap((void *)start, block->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
  return CUDA_SUCCESS;
}

CUresult cuMemAlloc(CUdeviceptr *address, size_t bytes) {
  ENTER_CONTEXT();
  return allocate(DEVICE, address, bytes);
}

CUresult cuMemAllocManaged(CUdeviceptr *address, size_t bytes, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(flags == CU_MEM_ATTACH_GLOBAL, "not every stream could use the memory");
  return allocate(MANAGED, address, bytes);
}

CUresult cuMemHostAlloc(void **address, size_t bytes, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(!(flags & ~(CU_MEMHOSTALLOC_PORTABLE | CU_MEMHOSTALLOC_DEVICEMAP)), "unexpected flags");
  return allocate(PINNED, address, bytes);
}

CUresult cuMemFree(CUdeviceptr address) {
  ENTER_CONTEXT();
  return release(address, DEVICE, MANAGED);
}

CUresult cuMemFreeHost(void *address) {
  ENTER_CONTEXT();
  return release((uintptr_t)address, PINNED, PINNED);
}

CUresult cuMemHostRegister(void *host, size_t bytes, unsigned flags) {
  ENTER_CONTEXT();
  REQUIRE(flags & CU_MEMHOSTREGISTER_DEVICEMAP, "the memory would have no device address");
  if (block_at((uintptr_t)host) || block_at((uintptr_t)host + bytes - 1))
    return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  add_block(REGISTERED, host, bytes);
  return CUDA_SUCCESS;
}

CUresult cuMemHostUnregister(void *host) {
  ENTER_CONTEXT();
  return release((uintptr_t)host, REGISTERED, REGISTERED);
}

CUresult cuMemHostGetDevicePointer(CUdeviceptr *address, void *host, unsigned flags) {
  ENTER_CONTEXT();
  Block *block = block_at((uintptr_t)host);
  if (flags || !block || (block->kind != PINNED && block->kind != REGISTERED))
    return CUDA_ERROR_INVALID_VALUE;
  return *address = (uintptr_t)host, CUDA_SUCCESS;
}

static void run_copy(Command *copy) {
  check_range(copy->to, copy->bytes, copy->is_to_device);
  check_range(copy->from, copy->bytes, copy->is_from_device);
  memmove((void *)copy->to, (void *)copy->from, copy->bytes);
}

static CUresult copy(uintptr_t to, bool is_to_device, uintptr_t from, bool is_from_device,
                     size_t bytes, CUstream stream) {
  submit(stream, (Command){.run = run_copy,
                           .to = to,
                           .from = from,
                           .bytes = bytes,
                           .is_to_device = is_to_device,
                           .is_from_device = is_from_device});
  return CUDA_SUCCESS;
}

CUresult cuMemcpyHtoDAsync(CUdeviceptr to, const void *from, size_t bytes, CUstream stream) {
  ENTER_CONTEXT();
  return copy(to, true, (uintptr_t)from, false, bytes, stream);
}

CUresult cuMemcpyDtoHAsync(void *to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER_CONTEXT();
  return copy((uintptr_t)to, false, from, true, bytes, stream);
}

CUresult cuMemcpyDtoDAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  ENTER_CONTEXT();
  return copy(to, true, from, true, bytes, stream);
}

CUresult cuMemcpyPeerAsync(CUdeviceptr to, CUcontext to_context, CUdeviceptr from,
                           CUcontext from_context, size_t bytes, CUstream stream) {
  ENTER_CONTEXT();
  Block *target = block_at(to), *source = block_at(from);
  REQUIRE(target && target->object.context == to_context, "the target is of another context");
  REQUIRE(source && source->object.context == from_context, "the source is of another context");
  return copy(to, true, from, true, bytes, stream);
}

static void run_fill(Command *fill) {
  check_range(fill->to, fill->bytes, true);
  for (size_t i = 0; i < fill->bytes; i += fill->pattern_bytes)
    memcpy((char *)fill->to + i, &fill->pattern, fill->pattern_bytes);
}

#define FILL(name, type)                                                                           \
  CUresult name(CUdeviceptr to, type pattern, size_t count, CUstream stream) {                     \
    ENTER_CONTEXT();                                                                               \
    REQUIRE(to % sizeof pattern == 0, "the address is not aligned");                               \
    submit(stream, (Command){.run = run_fill,                                                      \
                             .to = to,                                                             \
                             .bytes = count * sizeof pattern,                                      \
                             .pattern = pattern,                                                   \
                             .pattern_bytes = sizeof pattern});                                    \
    return CUDA_SUCCESS;                                                                           \
  }
FILL(cuMemsetD8Async, unsigned char)
FILL(cuMemsetD16Async, unsigned short)
FILL(cuMemsetD32Async, unsigned)
