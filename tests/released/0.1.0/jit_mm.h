/* Memory for LLVM's MCJIT and ORC, from jit-mm. MIT OR Apache-2.0. */

#ifndef JIT_MM_H
#define JIT_MM_H

/* Generated from src/llvm.rs by `cargo xtask codegen`. Do not edit. */

#include <stdint.h>

/**
 * The version of these functions. It changes only if one of them changes incompatibly.
 */
#define JIT_MM_ABI_VERSION 1

#ifdef __cplusplus
extern "C" {
#endif // __cplusplus

/**
 * Returns the `JIT_MM_ABI_VERSION` that the library was built with.
 */
uint32_t jit_mm_abi_version(void);

/**
 * Returns a context: a set of sections that are freed together. `reserved` must be null.
 *
 * This is ORC's `CreateContext`. For MCJIT, call it and pass the result as `Opaque`.
 */
void *jit_mm_create_context(void *reserved);

/**
 * ORC's `NotifyTerminating`, which it requires. Contexts share nothing that needs ending.
 */
void jit_mm_notify_terminating(void *reserved);

/**
 * LLVM's `AllocateCodeSection`. On failure, prints the cause and returns null.
 *
 * # Safety
 *
 * `context` is live, and no other thread is using it.
 */
uint8_t *jit_mm_allocate_code_section(void *context,
                                      uintptr_t size,
                                      unsigned int alignment,
                                      unsigned int section_id,
                                      const char *section_name);

/**
 * LLVM's `AllocateDataSection`. On failure, prints the cause and returns null.
 *
 * # Safety
 *
 * `context` is live, and no other thread is using it.
 */
uint8_t *jit_mm_allocate_data_section(void *context,
                                      uintptr_t size,
                                      unsigned int alignment,
                                      unsigned int section_id,
                                      const char *section_name,
                                      int is_read_only);

/**
 * LLVM's `FinalizeMemory`. Returns 0, or 1 with a message in `*error` that the caller frees
 * with `free`, as LLVM does.
 *
 * # Safety
 *
 * `context` is live, and no other thread is using it. `error` is null or writable. Code and
 * constants that were allocated so far are not written again.
 */
int jit_mm_finalize_memory(void *context, char **error);

/**
 * LLVM's `Destroy`. Frees the context and its sections.
 *
 * # Safety
 *
 * `context` is live, and neither it nor its sections are used again.
 */
void jit_mm_destroy_context(void *context);

#ifdef __cplusplus
}  // extern "C"
#endif  // __cplusplus

#endif  /* JIT_MM_H */
