extern int a_local(void);

static volatile int local = 2;
__attribute__((noinline)) static int get_local(void) { return local; }
int b_local(void) { return get_local(); }

int shared_value = 5;
const int constant = 6;
int (*const relocated_constant)(void) = a_local;
int overridden(void) { return 2; }
__attribute__((aligned(64))) int tentative[16];
int defined_elsewhere = 8;
__attribute__((section("registry"), used)) static int entry = 20;

static int eleven(void) { return 11; }
static int (*resolve(void))(void) { return local == 2 ? eleven : 0; }
int chosen(void) __attribute__((ifunc("resolve")));
int (*chosen_in_b(void))(void) { return chosen; }
