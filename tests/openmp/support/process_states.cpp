// A first region in each of the states that a process can be in. The argument names one.
#include "check.h"
#include <atomic>
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <sys/wait.h>
#include <thread>
#include <unistd.h>
#include <vector>

#pragma omp declare target
static struct Slow {
  Slow() {
    if (!omp_is_initial_device() && getenv("SLOW"))
      puts("constructed"), usleep(100000);
  }
} slow;
#pragma omp end declare target

extern "C" void region() {
#pragma omp target
  ON_DEVICE();
}

// libomp crashes if a new thread asks it for the default device after its destructor has run.
static void region_without_libomp() {
#pragma omp target device(0)
  ON_DEVICE();
}

static std::atomic<bool> is_in_constructor;

// A library's constructor calls it, and so holds the loader's lock.
extern "C" void race() {
  is_in_constructor = true;
  usleep(100000);
  region();
}

static void *region_on_thread(void *) { return region(), nullptr; }

static int descriptors() {
  int count = 0;
  DIR *all = opendir("/proc/self/fd");
  while (readdir(all))
    count++;
  closedir(all);
  return count;
}

static long resident_megabytes() {
  long pages = 0;
  FILE *file = fopen("/proc/self/statm", "r");
  CHECK(fscanf(file, "%*d %ld", &pages) == 1);
  fclose(file);
  return pages * getpagesize() >> 20;
}

static void use_and_unmap(int device, long megabytes) {
  long bytes = megabytes << 20;
  char *untouched = (char *)malloc(bytes);
#pragma omp target map(alloc : untouched[0 : bytes]) device(device)
  memset(untouched, 1, bytes);
  free(untouched);
}

static void idle_memory_returns() {
  for (int device = 0; device < 4; device++)
    use_and_unmap(device, 100), use_and_unmap(device, 120);
  CHECK(resident_megabytes() < 300);
  for (int waits = 0; resident_megabytes() > 50; waits++) {
    CHECK(waits < 1000);
    usleep(100000);
  }
}

int main(int argc, char **argv) {
  if (is_case(argc, argv, "many_threads")) {
    std::vector<std::thread> threads(64);
    for (auto &thread : threads)
      thread = std::thread(region);
    for (auto &thread : threads)
      thread.join();
  } else if (is_case(argc, argv, "against_the_loader")) {
    omp_get_num_devices();
    std::thread other([] {
      while (!is_in_constructor)
        usleep(1000);
      region();
    });
    CHECK(dlopen(argv[1], RTLD_NOW));
    other.join();
  } else if (is_case(argc, argv, "main_has_left")) {
    std::thread([main = pthread_self()] {
      pthread_join(main, nullptr);
      region();
      puts("passed");
      exit(0);
    }).detach();
    pthread_exit(nullptr);
  } else if (is_case(argc, argv, "small_stack")) {
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, atoi(argv[1]) << 10);
    CHECK(!pthread_create(&thread, &attributes, region_on_thread, nullptr));
    pthread_join(thread, nullptr);
  } else if (is_case(argc, argv, "exit") || is_case(argc, argv, "exit_from_thread")) {
    // Streams are flushed after all destructors. A slow one lets the threads run on in that state.
    auto slowly = [](void *, const char *, size_t bytes) -> ssize_t { return usleep(20000), bytes; };
    fputc('.', fopencookie(nullptr, "w", {nullptr, slowly, nullptr, nullptr}));
    for (int i = 0; i < 4; i++)
      std::thread(region_without_libomp).detach();
    usleep(1000 * atoi(argv[1]));
    if (is_case(argc, argv, "exit_from_thread"))
      std::thread(exit, 0).join();
  } else if (is_case(argc, argv, "descriptors")) {
    int before = descriptors();
    for (int device = 0; device < 4; device++)
      omp_set_default_device(device), region();
    CHECK(descriptors() == before + atoi(argv[1]));
  } else if (is_case(argc, argv, "uncached")) {
    use_and_unmap(0, 100);
    CHECK(resident_megabytes() < 50);
  } else {
    // The child has no thread that frees idle memory, although its parent has.
    use_and_unmap(0, 20);
    int status = 0;
    if (fork() == 0)
      idle_memory_returns(), _Exit(0);
    CHECK(wait(&status) > 0 && status == 0);
    idle_memory_returns();
  }
  return passed();
}
