// Throws through a function of another module, and returns what it catches.
extern "C" int throw_through(int (*relay)(int (*)())) {
  try {
    return relay([]() -> int { throw 42; });
  } catch (int value) {
    return value;
  }
}
