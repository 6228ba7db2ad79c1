#include "notes.h"

static Noisy global("static", "~static");
thread_local Noisy mine("thread", "~thread");

extern "C" int touch() { return mine.last_word == nullptr; }
