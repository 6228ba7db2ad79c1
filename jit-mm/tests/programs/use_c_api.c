// Every function of the manager and the session. Each argument is an object with `answer`.

#include <assert.h>
#include <jit_mm.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static char *error;

static int failed_with(const char *phrase) {
  int found = strstr(error, phrase) != NULL;
  free(error);
  error = NULL;
  return found;
}

static int call(void *function) { return ((int (*)(void))function)(); }

static uint64_t returning(uint64_t value) {
#ifdef __x86_64__
  return 0xc300000000b8 | value << 8;
#else
  return 0xd65f03c052800000 | value << 5;
#endif
}

static void generate(jit_mm_manager *manager) {
  jit_mm_sections *sections = jit_mm_sections_create(manager);
  void *code, *table;
  assert(!jit_mm_sections_allocate(sections, 3, 8, 8, &code, &error) && failed_with("kind"));
  assert(!jit_mm_sections_allocate(sections, JIT_MM_CODE, 8, 3, &code, &error) && failed_with("power of two"));
  uint64_t bytes = returning(7);
  memcpy(jit_mm_sections_allocate(sections, JIT_MM_CODE, 8, 16, &code, NULL), &bytes, 8);
  assert(jit_mm_sections_allocate(sections, JIT_MM_READ_ONLY, 4, 8, &table, NULL));
  assert(jit_mm_sections_patch(sections, code, &bytes, 8, &error) && failed_with("not finalized"));
  assert(!jit_mm_sections_finalize(sections, NULL) && call(code) == 7);
  assert(!jit_mm_sections_register_unwind_table(sections, table, 4, code, NULL));
  assert(llabs((char *)code - (char *)generate) < 1LL << 31);
  bytes = returning(8);
  assert(!jit_mm_sections_patch(sections, code, &bytes, 8, NULL) && call(code) == 8);
  assert(jit_mm_sections_patch(sections, NULL, &bytes, 8, NULL));
  jit_mm_sections_destroy(sections);
  jit_mm_manager_trim(manager);
}

static void count(void *total, const char *name, void *address, uintptr_t size) {
  *(int *)total += !strcmp(name, "answer") && address && size;
}

static const void *resolve(void *asked, const char *name) {
  *(int *)asked += !strcmp(name, "answer");
  return NULL;
}

static void load(jit_mm_session *session, const char *path, int expected) {
  static char bytes[1 << 16];
  FILE *file = fopen(path, "rb");
  jit_mm_object object = {path, bytes, fread(bytes, 1, sizeof bytes, file), "."};
  fclose(file);
  const jit_mm_module *module = jit_mm_session_add(session, &object, 1, NULL);
  void *answer = jit_mm_module_symbol(module, "answer");
  assert(call(answer) == expected && answer == jit_mm_session_symbol(session, "answer"));
  printf("%d\n", call(answer));
  assert(!jit_mm_session_add(session, &object, 1, &error) && failed_with("also defined"));
  assert(jit_mm_session_declare_replaceable(session, "answer", &error) && failed_with("already"));
  int total = 0;
  jit_mm_module_symbols(module, count, &total);
  uint64_t patch = returning(9);
  assert(total == 1 && !jit_mm_module_patch(module, answer, &patch, 8, NULL) && call(answer) == 9);
  assert(!jit_mm_session_remove(session, module, NULL) && !jit_mm_session_symbol(session, "answer"));
  assert(jit_mm_session_remove(session, module, &error) && failed_with("no such module"));
}

int main(int argc, char **argv) {
  assert(jit_mm_abi_version() == JIT_MM_ABI_VERSION);
  assert(!jit_mm_manager_create(JIT_MM_DEBUGGER, &error) && failed_with("0x10"));
  assert(!jit_mm_session_create(NULL, JIT_MM_NEAR_EXECUTABLE, NULL, NULL, &error) && failed_with("0x2"));
  for (int i = 1, asked = 0; i < argc; i++) {
    jit_mm_manager *manager = jit_mm_manager_create(JIT_MM_NEAR_EXECUTABLE | (i % 2 ? JIT_MM_SINGLE_MAPPING : 0), NULL);
    generate(manager);
    jit_mm_session *session = jit_mm_session_create(manager, JIT_MM_NO_PROCESS_SYMBOLS, resolve, &asked, NULL);
    jit_mm_manager_destroy(manager);
    load(session, argv[i], i);
    assert(asked == 0);
    jit_mm_session_destroy(session);
  }
  jit_mm_session_destroy(NULL);
}
