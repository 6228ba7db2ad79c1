#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#include "check.h"

extern int shared_value, b_local(void), chosen(void), (*chosen_in_b(void))(void);
extern const int constant;
extern int (*const relocated_constant)(void);
extern int __start_registry[], __stop_registry[];
__attribute__((weak)) extern int absent_variable, absent_function(void);

static volatile int local = 1;
__attribute__((noinline)) static int get_local(void) { return local; }
int a_local(void) { return get_local(); }

__attribute__((weak)) int overridden(void) { return 1; }
__attribute__((weak)) int only_weak(void) { return 3; }
int tentative[2];
int defined_elsewhere;
__attribute__((aligned(16384))) char aligned[3] = "ab";
__attribute__((section("registry"), used)) static int entry = 10;
static char zeros[100000];
static size_t (*volatile length)(const char *) = strlen;

static int pick(int n) {
  switch (n) {
  case 0: return get_local();
  case 1: return b_local() + 5;
  case 2: return only_weak() * 3;
  case 3: return overridden() - 9;
  case 4: return shared_value;
  case 5: return zeros[n]++;
  default: return -1;
  }
}

int check(void) {
  CHECK(a_local() == 1 && b_local() == 2);
  CHECK(shared_value++ == 5 && constant == 6 && relocated_constant() == 1);
  CHECK(overridden() == 2 && only_weak() == 3);
  CHECK(!&absent_variable && (!absent_function || absent_function()));
  CHECK(tentative[1] == 0 && (uintptr_t)tentative % 64 == 0 && defined_elsewhere == 8);
  char *volatile address = aligned;
  CHECK((uintptr_t)address % 16384 == 0 && address[1] == 'b');
  CHECK(__stop_registry - __start_registry == 2 && __start_registry[0] + __start_registry[1] == 30);
  CHECK(chosen() == 11 && chosen_in_b() == chosen && chosen_in_b()() == 11);
  CHECK(zeros[local + 99998] == 0 && pick(local) == 7 && pick(local + 3) == 6);
  CHECK(length == strlen && length("four") == 4 && fileno(stderr) == 2);
  char text[32];
  snprintf(text, sizeof text, "%.3f", cbrt(local + 26.0));
  CHECK(strcmp(text, "3.000") == 0);
  volatile __int128 wide = (__int128)9 << 70;
  CHECK(wide / (wide / 3) == 3 && __atomic_fetch_add(&shared_value, 1, __ATOMIC_SEQ_CST) == 6);
  return 0;
}
