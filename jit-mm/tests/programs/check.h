// A failed check makes its function return the line.
#define CHECK(condition) do { if (!(condition)) return __LINE__; } while (0)
