// The host's version of an image, whose functions stand in for kernels. For x86-64.
#include "double.h"
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

typedef struct {
  const unsigned char *start;
  size_t bytes;
} Span;

static Span map_file(const char *path) {
  struct stat status;
  int file = open(path, O_RDONLY);
  REQUIRE(file >= 0 && !fstat(file, &status), "cannot read %s", path);
  Span span = {mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0), status.st_size};
  close(file);
  return span;
}

static Span host_image_in(Span file) {
  for (size_t at = 0; at + 72 <= file.bytes; at += 8) {
    // An OffloadBinary of version 1, with its one entry right after its header.
    const uint64_t *words = (const void *)(file.start + at);
    if (words[0] != 0x1AD10FF10 || words[2] != 32 || words[7] >= file.bytes - at)
      continue;
    const Elf64_Ehdr *image = (const void *)(file.start + at + words[7]);
    if (!memcmp(image, ELFMAG, SELFMAG) && image->e_machine == EM_X86_64)
      return (Span){(const void *)image, words[8]};
  }
  return (Span){0};
}

void *load_twin(void) {
  static Span twin;
  static bool has_looked;
  if (!has_looked) {
    has_looked = true;
    twin = host_image_in(map_file("/proc/self/exe"));
    if (!twin.start && getenv("CUDA_DOUBLE_TWIN"))
      twin = map_file(getenv("CUDA_DOUBLE_TWIN"));
  }
  if (!twin.start)
    return NULL;
  // The file stays open, so that each copy has a name, and so variables, of its own.
  int file = memfd_create("twin", MFD_CLOEXEC);
  REQUIRE(write(file, twin.start, twin.bytes) == (ssize_t)twin.bytes, "cannot copy the twin");
  char path[40];
  snprintf(path, sizeof path, "/proc/self/fd/%d", file);
  void *library = dlopen(path, RTLD_NOW);
  REQUIRE(library, "%s", dlerror());
  return library;
}

void call_twin(CUfunction function, const uint64_t *a) {
  void *code = function->module->twin ? dlsym(function->module->twin, function->name) : NULL;
  if (!code)
    return;
  // A cubin does not say which parameters are floating-point, and only this kernel has any.
  if (!strcmp(function->name, "conformance_floats")) {
    union {
      uint64_t bits;
      float narrow;
      double wide;
    } second = {a[1]}, fourth = {a[3]};
    ((void (*)(uint64_t, float, int, double))code)(a[0], second.narrow, a[2], fourth.wide);
    return;
  }
  // A large structure lies on the stack just where the seventh and later arguments do.
  struct Rest {
    uint64_t words[MAX_PARAMETERS - 6];
  } rest;
  memcpy(&rest, a + 6, sizeof rest);
  typedef void Kernel(uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, struct Rest);
  ((Kernel *)code)(a[0], a[1], a[2], a[3], a[4], a[5], rest);
}
