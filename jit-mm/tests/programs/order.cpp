// Two objects, chosen with -DA and -DB, whose priorities interleave.
#include <stdlib.h>

#include "notes.h"

#ifdef A
static Noisy a("a", "~a");
__attribute__((constructor(300))) static void start_300() { note(&notes, "300"); }
__attribute__((constructor(101))) static void start_101() { note(&notes, "101"); }
__attribute__((destructor(101))) static void end_101() { note(&notes, "~101"); }
__attribute__((destructor)) static void end() { note(&notes, "~plain"); }
#else
static Noisy b("b", "~b");
__attribute__((constructor(200))) static void start_200() { note(&notes, "200"); }
__attribute__((destructor(300))) static void end_300() { note(&notes, "~300"); }
extern "C" int register_late() { return atexit([] { note(&notes, "atexit"); }); }
#endif
