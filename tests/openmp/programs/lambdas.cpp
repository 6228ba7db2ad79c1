// Lambdas and member functions, whose captures must point to device memory.
#include "check.h"

template <typename F> static void for_each(int n, F body) {
#pragma omp target
  {
    ON_DEVICE();
    for (int i = 0; i < n; i++)
      body(i);
  }
}

struct Scaler {
  int factor;
  int *data;

  void scale(int n) {
#pragma omp target map(tofrom : data[0 : n]) map(to : factor)
    {
      ON_DEVICE();
      for (int i = 0; i < n; i++)
        data[i] *= factor;
    }
  }
};

int main() {
  int a[4] = {1, 2, 3, 4}, *p = a, offset = 10;
#pragma omp target data map(tofrom : a) map(to : offset)
  {
    offset = -1;
    for_each(4, [&](int i) { a[i] += offset; }); // stale
    for_each(4, [=](int i) { p[i] += 100; });
    CHECK(a[0] == 1); // stale
  }
  CHECK(a[0] == 111 && a[3] == 114);

  Scaler scaler{2, a};
  scaler.scale(4);
  CHECK(a[3] == 228 && scaler.data == a);
  return passed();
}
