#include <stdlib.h>

#include <mutex>

#include "check.h"
#include "exceptions.h"

extern "C" int check() {
  int code = 0;
  try { fail_at_depth(3); } catch (const Failure &failure) { code = failure.code; }
  CHECK(code == 7 && cleanups() == 5);

  try { raise_guarded(Failure(8)); } catch (const std::exception &any) { code = dynamic_cast<const Failure &>(any).code; }
  CHECK(code == 8 && cleanups() == 6);

  // From the library to us, and from us through the library.
  try { std::string().at(1); } catch (const std::out_of_range &) { code = 9; }
  CHECK(code == 9);
  int items[2] = {};
  try { qsort(items, 2, sizeof(int), [](const void *, const void *) -> int { throw 10; }); } catch (int thrown) { code = thrown; }
  CHECK(code == 10);

  // This passes its function through the standard library's thread-locals.
  std::once_flag once;
  std::call_once(once, [&] { code = 11; });
  CHECK(code == 11);
  return 0;
}
