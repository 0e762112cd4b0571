#pragma once

#include <utility>

#include "base/os/file_lock.h"
#include "base/reporter.h"

namespace dyno {

inline constexpr const char* kLockHeldVariable = "LLM_DYNO_LOCK_HELD";

// Only one llm-dyno on the machine measures at a time, and it holds this lock while it does. Child
// processes inherit it through kLockHeldVariable, and the system releases it if its holder dies.
class MachineLock {
 public:
  // The lock is held for as long as any of these lives.
  class Held {
   public:
    Held(Held&& other) noexcept : lock_(std::exchange(other.lock_, nullptr)) {}
    Held& operator=(Held&&) = delete;
    ~Held() {
      if (lock_ != nullptr) lock_->release();
    }

   private:
    friend class MachineLock;
    explicit Held(MachineLock& lock) : lock_(&lock) {}

    MachineLock* lock_;
  };

  explicit MachineLock(Reporter& reporter) : reporter_(reporter) {}
  MachineLock(const MachineLock&) = delete;
  MachineLock& operator=(const MachineLock&) = delete;

  // Waits for the lock, and tells the user if another llm-dyno holds it. Calls may be nested.
  [[nodiscard]] Held hold();

 private:
  void acquire();
  void release();

  Reporter& reporter_;
  FileLock file_;  // It is closed if the lock is inherited, or if its file cannot be opened.
  int holds_ = 0;
  bool has_warned_ = false;
};

}  // namespace dyno
