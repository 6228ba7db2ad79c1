// The compiler's side of the ABI, for programs that register raw_image.c themselves.
#include "check.h"

enum { TO = 0x1, FROM = 0x2, PARAM = 0x20, LITERAL = 0x100 };
enum { OPENMP = 1, CUDA = 2 };
enum { CONSTRUCTOR = 0x2, INDIRECT = 0x8, REQUIRES = 0x10, VTABLE = 0x20 };

struct entry {
  uint64_t reserved;
  uint16_t version, kind;
  uint32_t flags;
  const void *address;
  const char *name;
  uint64_t size, data;
  void *aux;
};

struct legacy_entry {
  const void *address;
  const char *name;
  uint64_t size;
  int32_t flags, data;
};

struct image {
  const char *start, *end;
  const void *entries, *entries_end;
};

struct descriptor {
  int32_t image_count;
  struct image *images;
  const void *entries, *entries_end;
};

struct kernel_arguments {
  uint32_t version, count;
  void **bases, **starts;
  int64_t *sizes, *types;
  void **names, **mappers;
  uint64_t trip_count, flags;
  uint32_t teams[3], threads[3], shared_bytes;
};

int __tgt_target_kernel(void *, int64_t, int32_t, int32_t, const void *, struct kernel_arguments *);

#define LISTS int32_t, void **, void **, int64_t *, int64_t *
void __tgt_register_lib(struct descriptor *);
void __tgt_unregister_lib(struct descriptor *);
void __tgt_register_requires(int64_t);
int __tgt_target(int64_t, const void *, LISTS);
int __tgt_target_nowait(int64_t, const void *, LISTS, int32_t, void *, int32_t, void *);
int __tgt_target_teams(int64_t, const void *, LISTS, int32_t, int32_t);
int __tgt_target_mapper(void *, int64_t, const void *, LISTS, void **, void **);
int __tgt_target_teams_mapper(void *, int64_t, const void *, LISTS, void **, void **, int32_t,
                              int32_t);
void __tgt_target_data_begin(int64_t, LISTS);
void __tgt_target_data_update(int64_t, LISTS);
void __tgt_target_data_end(int64_t, LISTS);
void __kmpc_push_target_tripcount(int64_t, uint64_t);

// It is never freed, since a runtime may look at it until the process ends.
static inline struct descriptor *describe(const char *path, const void *entries, size_t bytes) {
  enum { CAPACITY = 1 << 20 };
  FILE *file = fopen(path, "rb");
  char *code = malloc(CAPACITY);
  struct image *image = malloc(sizeof *image);
  struct descriptor *descriptor = malloc(sizeof *descriptor);
  CHECK(file && code && image && descriptor);
  const char *end = (const char *)entries + bytes;
  *image = (struct image){code, code + fread(code, 1, CAPACITY, file), entries, end};
  *descriptor = (struct descriptor){1, image, entries, end};
  fclose(file);
  return descriptor;
}
