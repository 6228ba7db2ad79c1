// Symbols that each file which includes this defines again.
#include "check.h"

#pragma omp declare target
inline int shared_count = 0;
#pragma omp end declare target

template <typename T> T bump(T amount) {
  T result = 0;
#pragma omp target map(from : result)
  {
    ON_DEVICE();
    result = shared_count += amount;
  }
  return result;
}
