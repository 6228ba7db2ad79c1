#include <stdexcept>

struct Failure : std::runtime_error {
  int code;
  explicit Failure(int code) : std::runtime_error("failure"), code(code) {}
};

// Both objects define these, in COMDAT groups.
inline int &cleanups() { static int count; return count; }
struct Guard { ~Guard() { cleanups()++; } };
template <class T> __attribute__((noinline)) void raise_guarded(T value) { Guard guard; throw value; }

void fail_at_depth(int depth);
