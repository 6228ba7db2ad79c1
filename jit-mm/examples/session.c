// Each object defines `int answer(void)`, and replaces the one before it.
//
// cc session.c $(pkg-config --cflags --libs jit-mm) -o session && ./session first.o second.o

#include <fcntl.h>
#include <jit_mm.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static int fail(char *error) {
  fprintf(stderr, "%s\n", error);
  free(error);
  return 1;
}

int main(int argc, char **argv) {
  char *error;
  jit_mm_session *session = jit_mm_session_create(NULL, JIT_MM_DEBUGGER, NULL, NULL, &error);
  if (!session || jit_mm_session_declare_replaceable(session, "answer", &error))
    return fail(error);
  int (*answer)(void) = (int (*)(void))jit_mm_session_symbol(session, "answer");

  for (int i = 1; i < argc; i++) {
    struct stat status;
    int file = open(argv[i], O_RDONLY);
    void *bytes = file < 0 || fstat(file, &status)
                      ? MAP_FAILED
                      : mmap(NULL, status.st_size, PROT_READ, MAP_PRIVATE, file, 0);
    if (bytes == MAP_FAILED) {
      perror(argv[i]);
      return 1;
    }
    jit_mm_object object = {.name = argv[i], .bytes = bytes, .size = status.st_size};
    if (!jit_mm_session_add(session, &object, 1, &error))
      return fail(error);
    munmap(bytes, status.st_size);
    close(file);
    printf("%d\n", answer());
  }
  jit_mm_session_destroy(session);
}
