// A strict stand-in for libcuda.so.1. It is compiled against NVIDIA's cuda.h, so it exports the
// versioned names with the real signatures.
//
// It aborts on misuse that the real driver might let pass. Commands run as late as they may, when
// something waits for them. It reads real cubins, but runs a kernel by calling the function of the
// same name in a twin of the image that was compiled for the host; without one, it does nothing.
//
// CUDA_DOUBLE_DEVICES    Compute capabilities, such as `90,120`
// CUDA_DOUBLE_PTXAS      The program that compiles PTX
// CUDA_DOUBLE_TWIN       The twin, unless the program itself has an offload image for the host
// CUDA_DOUBLE_LOG        Print each launch on standard error
// CUDA_DOUBLE_SHUT_DOWN  Shut down in an exit handler
//
// A kernel with `faulty` in its name accesses an illegal address.
#ifndef DOUBLE_H
#define DOUBLE_H
#define _GNU_SOURCE
#pragma GCC visibility push(default)
#include <cuda.h>
#pragma GCC visibility pop
#include <elf.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MAX_SHARED_BYTES = 232448, DEFAULT_SHARED_BYTES = 49152, MAX_PARAMETERS = 256 };

struct CUctx_st {
  int arch, references;
  int objects; // Whatever was made in it and is still alive.
  CUresult fault;
};

// The start of every handle. Handles are never freed, so a stale one is always recognized.
typedef struct {
  const char *kind;
  CUcontext context;
  bool is_alive;
} Object;

typedef enum { DEVICE, MANAGED, PINNED, REGISTERED, VARIABLE } BlockKind;

typedef struct Block {
  Object object;
  BlockKind kind;
  uintptr_t start;
  size_t bytes;
  struct Block *next; // Of a module's variables.
} Block;

struct CUmod_st {
  Object object;
  unsigned char *cubin;
  void *twin;
  Block *variables;
};

struct CUfunc_st {
  CUmodule module;
  const char *name;
  unsigned count, bytes, max_threads, static_shared, dynamic_shared;
  struct {
    unsigned offset, bytes;
  } parameters[MAX_PARAMETERS];
};

typedef struct Command {
  void (*run)(struct Command *);
  struct Command *next;
  uintptr_t to, from;
  size_t bytes;
  bool is_to_device, is_from_device;
  unsigned pattern, pattern_bytes;
  CUstream awaited;
  size_t awaited_count;
  CUfunction function;
  uint64_t *arguments;
} Command;

_Noreturn void reject(const char *format, ...) __attribute__((format(printf, 1, 2)));
#define REQUIRE(condition, ...) ((condition) ? (void)0 : reject(__VA_ARGS__))
#define LOG(...) (getenv("CUDA_DOUBLE_LOG") ? (void)fprintf(stderr, "cuda: " __VA_ARGS__) : (void)0)

CUresult enter(const char *function, bool needs_context);
void leave(CUresult *);
#define ENTER_IF(needs_context)                                                                    \
  CUresult entered __attribute__((cleanup(leave))) = enter(__func__, needs_context);               \
  if (entered)                                                                                     \
  return entered
#define ENTER() ENTER_IF(false)
#define ENTER_CONTEXT() ENTER_IF(true)

extern _Thread_local CUcontext current;
void *create(const char *kind, size_t bytes);
void check(const void *handle, const char *kind);
void destroy(void *handle, const char *kind);

void add_variable(CUmodule, void *start, size_t bytes);
void remove_variables(CUmodule);
void check_range(uintptr_t start, size_t bytes, bool is_on_device);
void check_not_freed(uintptr_t address);

void submit(CUstream, Command);

const Elf64_Shdr *find_section(CUmodule, const char *prefix, const char *name);
const Elf64_Sym *find_symbol(CUmodule, const char *name, int type);
void *variable_of(CUmodule, const Elf64_Sym *);
const char *function_at(CUmodule, uint64_t address);
void *load_twin(void);
void call_twin(CUfunction, const uint64_t *arguments);
void check_openmp_launch(CUfunction, const uint64_t *arguments);
#endif
