#pragma once

#include "base/os/file_lock.h"

namespace dyno {

inline constexpr const char* kLockHeldVariable = "LLM_DYNO_LOCK_HELD";

// Only one llm-dyno on the machine measures at a time, and it holds this lock while it does. Child
// processes inherit it through kLockHeldVariable, and the system releases it if its holder dies.
class MachineLock {
 public:
  // Waits for the lock, and tells the user if another llm-dyno holds it.
  MachineLock();
  MachineLock(const MachineLock&) = delete;
  MachineLock& operator=(const MachineLock&) = delete;
  ~MachineLock();

 private:
  FileLock file_;
};

}  // namespace dyno
