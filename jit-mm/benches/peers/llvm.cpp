// LLVM's side of each measurement.

#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>
#include <llvm/ExecutionEngine/SectionMemoryManager.h>
#include <llvm/Support/TargetSelect.h>

#include <chrono>
#include <cstring>

using namespace llvm;

// Fills `manager` with a tiny module, and returns its function or null.
static uint8_t *tinyModule(SectionMemoryManager &manager, const uint8_t *function) {
  uint8_t *code = manager.allocateCodeSection(256, 16, 0, "");
  uint8_t *constants = manager.allocateDataSection(64, 16, 1, "", true);
  uint8_t *data = manager.allocateDataSection(64, 16, 2, "", false);
  if (!code || !constants || !data)
    return nullptr;
  memset(code, 0xcc, 256);
  memcpy(code, function, 8);
  memset(constants, 1, 64);
  memset(data, 2, 64);
  return manager.finalizeMemory() ? nullptr : code;
}

extern "C" uint32_t cycle(const uint8_t *function) {
  SectionMemoryManager manager;
  return reinterpret_cast<uint32_t (*)()>(tinyModule(manager, function))();
}

// Returns how many modules can be live at once, up to `limit`.
extern "C" size_t live(const uint8_t *function, size_t limit) {
  std::vector<SectionMemoryManager> managers(limit);
  size_t count = 0;
  while (count < limit && tinyModule(managers[count], function))
    count++;
  return count;
}

// Returns the seconds that JITLink takes to make SQLite callable. Setting up the JIT and
// unloading are not counted.
extern "C" double load(const char *bytes, size_t size) {
  static ExitOnError check("JITLink: ");
  static auto jit = (InitializeNativeTarget(), check(orc::LLJITBuilder().create())).release();
  if (!isa<orc::ObjectLinkingLayer>(jit->getObjLinkingLayer()))
    report_fatal_error("this LLJIT does not use JITLink");
  auto tracker = jit->getMainJITDylib().createResourceTracker();
  auto start = std::chrono::steady_clock::now();
  check(jit->addObjectFile(tracker, MemoryBuffer::getMemBuffer({bytes, size}, "", false)));
  auto version = check(jit->lookup("sqlite3_libversion_number")).toPtr<int()>();
  std::chrono::duration<double> elapsed = std::chrono::steady_clock::now() - start;
  if (version() < 3000000)
    report_fatal_error("SQLite gave a wrong version");
  check(tracker->remove());
  return elapsed.count();
}

// Returns the seconds that LLJIT takes to add each of `count` objects of `size` bytes, look up its
// function and call it. The name of that has 7 bytes and a zero in `names`.
extern "C" double session(const char *objects, size_t size, const char *names, size_t count) {
  static ExitOnError check("LLJIT: ");
  InitializeNativeTarget();
  // Ending the JIT is not counted, and takes long.
  auto jit = check(orc::LLJITBuilder().create()).release();
  auto start = std::chrono::steady_clock::now();
  for (size_t i = 0; i < count; i++) {
    check(jit->addObjectFile(MemoryBuffer::getMemBuffer({objects + i * size, size}, "", false)));
    if (check(jit->lookup(names + 8 * i)).toPtr<int()>()() != (i ? 64 - __builtin_clzl(i) : 0))
      report_fatal_error("a function gave a wrong result");
  }
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}
