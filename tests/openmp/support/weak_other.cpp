#include "weak.hpp"

int bump_elsewhere(int amount) { return bump(amount); }
