// Offloading works from constructors, exit handlers and destructors.
// RUN-OURS:
#include "check.h"
#include <thread>

static void probe() {
  int ran = 0;
#pragma omp target map(from : ran)
  {
    ON_DEVICE();
    ran = 1;
  }
  CHECK(ran);
}

struct Owner {
  int pool[64] = {0};

  Owner() {
#pragma omp target enter data map(to : pool)
    probe();
  }

  ~Owner() {
    probe();
    CHECK(PRESENT(pool));
#pragma omp target exit data map(delete : pool)
  }
};

static Owner owner;

struct Prober {
  ~Prober() { probe(); }
};

__attribute__((destructor)) static void last() {
  probe();
  passed();
}

int main() {
  atexit(probe);
  std::thread([] {
    // It is destroyed after the runtime's own thread-locals.
    thread_local Prober prober;
    probe();
  }).join();
}
