// A frame for exceptions to pass through.
extern "C" int relay(int (*next)()) { return next() + 1; }
