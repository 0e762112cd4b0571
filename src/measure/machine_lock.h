#pragma once

#include "base/os/files.h"

namespace dyno {

inline constexpr const char* kLockHeldVariable = "LLM_DYNO_LOCK_HELD";

// Held while something is measured, by one llm-dyno on the machine at a time. Commands started
// under it inherit it, and the system releases it if its holder dies.
class MachineLock {
 public:
  // Waits for it, and says so.
  MachineLock();
  MachineLock(const MachineLock&) = delete;
  MachineLock& operator=(const MachineLock&) = delete;
  ~MachineLock();

 private:
  FileDescriptor file_;
};

}  // namespace dyno
