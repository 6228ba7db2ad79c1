// Loading images. Like the driver, this trusts their headers.
#include "double.h"
#include <dlfcn.h>
#include <sys/mman.h>
#include <sys/stat.h>

// A function's address is its symbol's index above this.
#define CODE_BASE 0xC0DE00000000ull

static const Elf64_Shdr *sections_of(const unsigned char *cubin) {
  return (const void *)(cubin + ((const Elf64_Ehdr *)cubin)->e_shoff);
}

const Elf64_Shdr *find_section(CUmodule module, const char *prefix, const char *name) {
  const Elf64_Ehdr *header = (const void *)module->cubin;
  const Elf64_Shdr *sections = sections_of(module->cubin);
  for (int i = 0; i < header->e_shnum; i++) {
    char *own =
        (char *)module->cubin + sections[header->e_shstrndx].sh_offset + sections[i].sh_name;
    if (!strncmp(own, prefix, strlen(prefix)) && !strcmp(own + strlen(prefix), name))
      return &sections[i];
  }
  return NULL;
}

static const Elf64_Sym *symbol_at(CUmodule module, size_t index) {
  const Elf64_Shdr *table = find_section(module, ".symtab", "");
  const Elf64_Sym *symbols = (const void *)(module->cubin + table->sh_offset);
  return index < table->sh_size / sizeof *symbols ? &symbols[index] : NULL;
}

static const char *name_of(CUmodule module, const Elf64_Sym *symbol) {
  return (char *)module->cubin + find_section(module, ".strtab", "")->sh_offset + symbol->st_name;
}

const Elf64_Sym *find_symbol(CUmodule module, const char *name, int type) {
  const Elf64_Sym *symbol;
  for (size_t i = 0; (symbol = symbol_at(module, i)); i++)
    if (symbol->st_shndx && ELF64_ST_TYPE(symbol->st_info) == type &&
        !strcmp(name_of(module, symbol), name))
      return symbol;
  return NULL;
}

const char *function_at(CUmodule module, uint64_t address) {
  const Elf64_Sym *symbol = symbol_at(module, address - CODE_BASE);
  REQUIRE(symbol && ELF64_ST_TYPE(symbol->st_info) == STT_FUNC, "%#zx is no function", address);
  return name_of(module, symbol);
}

// Variables lie in the module's copy of the cubin, unless the twin's kernels use their own.
void *variable_of(CUmodule module, const Elf64_Sym *symbol) {
  const char *name = name_of(module, symbol);
  void *in_twin = module->twin && !strstr(name, "_environment") ? dlsym(module->twin, name) : NULL;
  size_t offset = sections_of(module->cubin)[symbol->st_shndx].sh_offset + symbol->st_value;
  return in_twin ? in_twin : module->cubin + offset;
}

static void relocate(CUmodule module, const char *name) {
  const Elf64_Shdr *table = find_section(module, ".rela", name);
  for (size_t at = 0; table && at < table->sh_size; at += sizeof(Elf64_Rela)) {
    const Elf64_Rela *entry = (const void *)(module->cubin + table->sh_offset + at);
    uint64_t address = CODE_BASE + ELF64_R_SYM(entry->r_info);
    memcpy(module->cubin + find_section(module, name, "")->sh_offset + entry->r_offset, &address,
           8);
  }
}

static CUresult load_cubin(CUmodule *result, const unsigned char *image) {
  const Elf64_Ehdr *header = (const void *)image;
  REQUIRE((uintptr_t)image % 8 == 0, "the image is not aligned");
  int arch = header->e_flags >> (header->e_ident[EI_ABIVERSION] < 8 ? 0 : 8) & 0xFF;
  if (arch / 10 != current->arch / 10 || arch > current->arch)
    return CUDA_ERROR_NO_BINARY_FOR_GPU;
  CUmodule module = *result = create("module", sizeof *module);
  size_t bytes = header->e_shoff + header->e_shnum * sizeof(Elf64_Shdr);
  module->cubin = memcpy(malloc(bytes), image, bytes);
  Elf64_Shdr *zeroed = (Elf64_Shdr *)find_section(module, ".nv.global", "");
  if (zeroed) {
    size_t more = zeroed->sh_size;
    zeroed->sh_offset = bytes;
    module->cubin = realloc(module->cubin, bytes + more);
    memset(module->cubin + bytes, 0, more);
  }
  relocate(module, ".nv.constant3");
  relocate(module, ".nv.global.init");
  module->twin = load_twin();
  LOG("load sm_%d\n", arch);
  return CUDA_SUCCESS;
}

static CUresult load_ptx(CUmodule *module, const char *text, char *log, size_t log_bytes) {
  int source = memfd_create("ptx", 0), cubin = memfd_create("cubin", 0);
  dprintf(source, "%s", text);
  const char *suffix = strstr(text, "sm_90a") ? "a" : "";
  char command[200], output[4096] = {0};
  snprintf(command, sizeof command,
           "\"$CUDA_DOUBLE_PTXAS\" -arch sm_%d%s /dev/fd/%d -o /dev/fd/%d 2>&1", current->arch,
           suffix, source, cubin);
  FILE *ptxas = popen(command, "r");
  output[fread(output, 1, sizeof output - 1, ptxas)] = 0;
  CUresult result = CUDA_ERROR_INVALID_PTX;
  if (pclose(ptxas)) {
    snprintf(log, log_bytes, "%s", output);
  } else {
    struct stat file;
    fstat(cubin, &file);
    void *image = mmap(NULL, file.st_size, PROT_READ, MAP_PRIVATE, cubin, 0);
    result = load_cubin(module, image);
    munmap(image, file.st_size);
  }
  close(source), close(cubin);
  return result;
}

// The first cubin that runs, or else the last PTX.
static CUresult load_fatbin(CUmodule *module, const unsigned char *image, char *log, size_t bytes) {
  const unsigned char *end = image + 16 + *(const uint64_t *)(image + 8), *ptx = NULL;
  for (const unsigned char *member = image + 16; member < end;) {
    const unsigned char *code = member + *(const uint32_t *)(member + 4);
    if (*member == 2 && !memcmp(code, ELFMAG, SELFMAG) && !load_cubin(module, code))
      return CUDA_SUCCESS;
    ptx = *member == 1 ? code : ptx;
    member = code + *(const uint64_t *)(member + 8);
  }
  return ptx ? load_ptx(module, (const char *)ptx, log, bytes) : CUDA_ERROR_NO_BINARY_FOR_GPU;
}

CUresult cuModuleLoadDataEx(CUmodule *module, const void *image, unsigned count,
                            CUjit_option *options, void **values) {
  ENTER_CONTEXT();
  char *log = NULL;
  size_t log_bytes = 0;
  for (unsigned i = 0; i < count; i++) {
    if (options[i] == CU_JIT_ERROR_LOG_BUFFER)
      log = values[i];
    else if (options[i] == CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES)
      log_bytes = (uintptr_t)values[i];
    else
      reject("unexpected option %d", options[i]);
  }
  if (log_bytes)
    memset(log, 0, log_bytes);
  if (!memcmp(image, ELFMAG, SELFMAG))
    return load_cubin(module, image);
  if (!memcmp(image, "\x50\xED\x55\xBA", 4))
    return load_fatbin(module, image, log, log_bytes);
  return load_ptx(module, image, log, log_bytes);
}

CUresult cuModuleUnload(CUmodule module) {
  ENTER_CONTEXT();
  destroy(module, "module");
  remove_variables(module);
  LOG("unload\n");
  return CUDA_SUCCESS;
}

CUresult cuModuleGetGlobal(CUdeviceptr *address, size_t *bytes, CUmodule module, const char *name) {
  ENTER_CONTEXT();
  check(module, "module");
  const Elf64_Sym *symbol = find_symbol(module, name, STT_OBJECT);
  if (!symbol)
    return CUDA_ERROR_NOT_FOUND;
  void *variable = variable_of(module, symbol);
  add_variable(module, variable, symbol->st_size);
  *address = (uintptr_t)variable, *bytes = symbol->st_size;
  return CUDA_SUCCESS;
}
