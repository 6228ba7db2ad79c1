// Freestanding C++ that compiles for every target. With MAIN it is the other half of the program.
struct Shape {
  virtual int area() const = 0;
};
template <typename T> struct Pair {
  T first, second;
  T sum() const { return first + second; }
};
Pair<long> measure(const Shape &shape, int *counter);
const Shape &square();

#ifdef MAIN
extern "C" int start(int *counter) { return static_cast<int>(measure(square(), counter).sum()); }
#else
namespace {
struct Square : Shape {
  int area() const override { return 9; }
};
const Square the_square;
} // namespace
const Shape &square() { return the_square; }
Pair<long> measure(const Shape &shape, int *counter) {
  int before = __scoped_atomic_fetch_add(counter, 1, __ATOMIC_ACQ_REL, __MEMORY_SCOPE_WRKGRP);
  return {shape.area(), Pair<int>{before, 1}.sum()};
}
#endif
