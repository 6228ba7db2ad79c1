#include "exceptions.h"

void fail_at_depth(int depth) {
  if (depth < 0)
    return;
  Guard guard;
  try {
    depth ? fail_at_depth(depth - 1) : raise_guarded(Failure(4));
  } catch (Failure &failure) {
    failure.code += depth > 0;
    throw;
  }
}
