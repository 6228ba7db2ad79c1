// Kernels. Their parameters and limits are those that ptxas recorded in the cubin.
#include "double.h"

enum { IS_KERNEL = 0x10, HAS_PAYLOAD = 4, MAX_THREADS = 0x05, PARAMETER = 0x17 };

CUresult cuModuleGetFunction(CUfunction *result, CUmodule module, const char *name) {
  ENTER_CONTEXT();
  check(module, "module");
  const Elf64_Sym *symbol = find_symbol(module, name, STT_FUNC);
  if (!symbol || !(symbol->st_other & IS_KERNEL))
    return CUDA_ERROR_NOT_FOUND;
  CUfunction function = *result = calloc(1, sizeof *function);
  const Elf64_Shdr *shared = find_section(module, ".nv.shared.", name);
  function->module = module, function->name = strdup(name), function->max_threads = 1024;
  function->static_shared = shared ? shared->sh_size : 0;
  function->dynamic_shared = DEFAULT_SHARED_BYTES - function->static_shared;
  const Elf64_Shdr *info = find_section(module, ".nv.info.", name);
  for (size_t at = 0; at < info->sh_size;) {
    const unsigned char *record = module->cubin + info->sh_offset + at;
    const uint32_t *words = (const void *)record;
    if (record[1] == MAX_THREADS)
      function->max_threads = words[1] * words[2] * words[3];
    if (record[1] == PARAMETER) {
      unsigned index = words[2] & 0xFFFF, offset = words[2] >> 16, bytes = words[3] >> 18;
      REQUIRE(index < MAX_PARAMETERS, "too many parameters");
      function->parameters[index].offset = offset, function->parameters[index].bytes = bytes;
      function->bytes = offset + bytes > function->bytes ? offset + bytes : function->bytes;
      function->count++;
    }
    at += 4 + (record[0] == HAS_PAYLOAD ? words[0] >> 16 : 0);
  }
  return CUDA_SUCCESS;
}

CUresult cuFuncGetAttribute(int *value, CUfunction_attribute attribute, CUfunction function) {
  ENTER_CONTEXT();
  check(function->module, "module");
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK)
    *value = function->max_threads;
  else if (attribute == CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES)
    *value = function->static_shared;
  else if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES)
    *value = function->dynamic_shared;
  else
    reject("unexpected attribute %d", attribute);
  return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  ENTER_CONTEXT();
  check(function->module, "module");
  REQUIRE(attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, "unexpected attribute");
  if (value + function->static_shared > MAX_SHARED_BYTES)
    return CUDA_ERROR_INVALID_VALUE;
  return function->dynamic_shared = value, CUDA_SUCCESS;
}

#ifndef BEFORE_CUDA_12_4
CUresult cuFuncGetParamInfo(CUfunction function, size_t index, size_t *offset, size_t *bytes) {
  ENTER_CONTEXT();
  check(function->module, "module");
  if (index >= function->count)
    return CUDA_ERROR_INVALID_VALUE;
  *offset = function->parameters[index].offset, *bytes = function->parameters[index].bytes;
  return CUDA_SUCCESS;
}
#endif

static void run_launch(Command *launch) {
  CUfunction function = launch->function;
  REQUIRE(function->module->object.is_alive, "use after free of a module");
  for (unsigned i = 0; i < function->count; i++)
    check_not_freed(launch->arguments[i]);
  check_openmp_launch(function, launch->arguments);
  if (strstr(function->name, "faulty"))
    function->module->object.context->fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  else
    call_twin(function, launch->arguments);
}

static const char *packed_arguments(CUfunction function, void **extra) {
  const char *buffer = NULL;
  const size_t *bytes = NULL;
  for (; extra[0] != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER)
      buffer = extra[1];
    else if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE)
      bytes = extra[1];
    else
      reject("unexpected key %p", extra[0]);
  }
  REQUIRE(buffer && bytes && *bytes == function->bytes, "wrong argument layout: %s takes %u bytes",
          function->name, function->bytes);
  return buffer;
}

CUresult cuLaunchKernel(CUfunction function, unsigned gx, unsigned gy, unsigned gz, unsigned bx,
                        unsigned by, unsigned bz, unsigned shared, CUstream stream, void **each,
                        void **extra) {
  ENTER_CONTEXT();
  check(function->module, "module");
  uint64_t threads = (uint64_t)bx * by * bz;
  if (!gx || !gy || !gz || gx > 0x7fffffff || gy > 65535 || gz > 65535 || !threads || bz > 64 ||
      threads > function->max_threads || shared > function->dynamic_shared)
    return CUDA_ERROR_INVALID_VALUE;
  REQUIRE(!(each && extra), "wrong argument layout: both forms were given");
  const char *packed = extra ? packed_arguments(function, extra) : NULL;
  uint64_t *arguments = calloc(MAX_PARAMETERS, sizeof *arguments);
  for (unsigned i = 0; i < function->count; i++) {
    unsigned bytes = function->parameters[i].bytes;
    REQUIRE(packed || (each && each[i]), "wrong argument layout: argument %u is missing", i);
    // The twin sees the first word of a wider one.
    memcpy(&arguments[i], packed ? packed + function->parameters[i].offset : each[i],
           bytes < 8 ? bytes : 8);
  }
  LOG("launch %s grid=%u,%u,%u block=%u,%u,%u shared=%u\n", function->name, gx, gy, gz, bx, by, bz,
      shared);
  submit(stream, (Command){.run = run_launch, .function = function, .arguments = arguments});
  return CUDA_SUCCESS;
}
