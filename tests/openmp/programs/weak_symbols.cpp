// Two files define the same kernel and global, and device globals are constructed.
// SOURCES: weak_other.cpp
#include "weak.hpp"

int bump_elsewhere(int amount);

#pragma omp declare target
struct Constructed {
  volatile int value;
  Constructed() { value = 42; }
} constructed;
#pragma omp end declare target

int main() {
  CHECK(bump(1) == 1 && bump_elsewhere(10) == 11 && bump(100L) == 111 && shared_count == 0); // stale
  int value = 0;
#pragma omp target map(from : value)
  {
    ON_DEVICE();
    value = constructed.value;
  }
  CHECK(value == 42);
  return passed();
}
