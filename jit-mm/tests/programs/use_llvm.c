#include <jit_mm.h>
#include <llvm-c/Core.h>
#include <llvm-c/IRReader.h>
#include <llvm-c/LLJIT.h>
#include <llvm-c/OrcEE.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "check.h"

// From the test: whether these lie in the adapter's memory, with the right permissions.
bool is_ours(uint64_t function, uint64_t constant, uint64_t variable);

// `next_N` adds a constant to a variable. Each module but the first calls the one before it.
static LLVMModuleRef parse(LLVMContextRef context, int n) {
  char text[1024];
  snprintf(text, sizeof text,
           "@step_%1$d = constant i32 7\n"
           "@total_%1$d = global i32 100\n"
           "declare i32 @%2$s%3$.0d(i32)\n"
           "define i32 @next_%1$d(i32 %%x) {\n"
           "  %%step = load volatile i32, ptr @step_%1$d\n"
           "  %%old = atomicrmw add ptr @total_%1$d, i32 %%step monotonic\n"
           "  %%rest = call i32 @%2$s%3$.0d(i32 %%x)\n"
           "  %%sum = add i32 %%old, %%rest\n"
           "  ret i32 %%sum\n"
           "}\n",
           n, n == 1 ? "abs" : "next_", n - 1);
  LLVMMemoryBufferRef buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(text, strlen(text), "");
  LLVMModuleRef module = NULL;
  LLVMParseIRInContext(context, buffer, &module, NULL);
  return module;
}

static int call(uint64_t function) { return ((int (*)(int))function)(-1); }

static void start(void) {
  LLVMInitializeNativeTarget();
  LLVMInitializeNativeAsmPrinter();
}

int check_mcjit(void) {
  start();
  CHECK(jit_mm_abi_version() == JIT_MM_ABI_VERSION);
  LLVMContextRef context = LLVMContextCreate();
  for (int round = 0; round < 3; round++) {
    struct LLVMMCJITCompilerOptions options;
    LLVMInitializeMCJITCompilerOptions(&options, sizeof options);
    options.MCJMM = LLVMCreateSimpleMCJITMemoryManager(
        jit_mm_create_context(NULL), jit_mm_allocate_code_section, jit_mm_allocate_data_section,
        jit_mm_finalize_memory, jit_mm_destroy_context);
    LLVMExecutionEngineRef engine;
    char *error;
    CHECK(!LLVMCreateMCJITCompilerForModule(&engine, parse(context, 1), &options, sizeof options, &error));
    uint64_t first = LLVMGetFunctionAddress(engine, "next_1");
    CHECK(call(first) == 101 && call(first) == 108);

    // MCJIT adds to a context that it has finalized.
    LLVMAddModule(engine, parse(context, 2));
    uint64_t second = LLVMGetFunctionAddress(engine, "next_2");
    CHECK(call(second) == 215);
    CHECK(is_ours(first, LLVMGetGlobalValueAddress(engine, "step_1"), LLVMGetGlobalValueAddress(engine, "total_1")));
    CHECK(is_ours(second, LLVMGetGlobalValueAddress(engine, "step_2"), LLVMGetGlobalValueAddress(engine, "total_2")));
    LLVMDisposeExecutionEngine(engine);
  }
  return 0;
}

static LLVMOrcObjectLayerRef create_layer(void *unused, LLVMOrcExecutionSessionRef session, const char *triple) {
  (void)unused, (void)triple;
  return LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks(
      session, NULL, jit_mm_create_context, jit_mm_notify_terminating, jit_mm_allocate_code_section,
      jit_mm_allocate_data_section, jit_mm_finalize_memory, jit_mm_destroy_context);
}

static uint64_t look_up(LLVMOrcLLJITRef jit, const char *name) {
  LLVMOrcExecutorAddress address;
  LLVMCantFail(LLVMOrcLLJITLookup(jit, &address, name));
  return address;
}

int check_orc(void) {
  start();
  LLVMOrcLLJITBuilderRef builder = LLVMOrcCreateLLJITBuilder();
  LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_layer, NULL);
  LLVMOrcLLJITRef jit;
  CHECK(!LLVMOrcCreateLLJIT(&jit, builder));
  for (int round = 0; round < 3; round++) {
    LLVMOrcResourceTrackerRef tracker = LLVMOrcJITDylibCreateResourceTracker(LLVMOrcLLJITGetMainJITDylib(jit));
    for (int n = 1; n <= 20; n++) {
      LLVMContextRef context = LLVMContextCreate();
      LLVMModuleRef module = parse(context, n);
      LLVMOrcThreadSafeContextRef owner = LLVMOrcCreateNewThreadSafeContextFromLLVMContext(context);
      CHECK(!LLVMOrcLLJITAddLLVMIRModuleWithRT(jit, tracker, LLVMOrcCreateNewThreadSafeModule(module, owner)));
      LLVMOrcDisposeThreadSafeContext(owner);
    }
    // This compiles all twenty, and each is unfinished while the next is allocated.
    uint64_t last = look_up(jit, "next_20");
    CHECK(call(last) == 2001 && call(last) == 2141);
    CHECK(is_ours(last, look_up(jit, "step_20"), look_up(jit, "total_20")));
    CHECK(is_ours(look_up(jit, "next_1"), look_up(jit, "step_1"), look_up(jit, "total_1")));
    CHECK(!LLVMOrcResourceTrackerRemove(tracker));
    LLVMOrcReleaseResourceTracker(tracker);
  }
  CHECK(!LLVMOrcDisposeLLJIT(jit));
  return 0;
}
