#include "measure/machine_lock.h"

#include <chrono>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/interrupt.h"
#include "base/os/process.h"
#include "base/reporter.h"

namespace dyno {

MachineLock::Held MachineLock::hold() {
  if (holds_ == 0) acquire();
  ++holds_;
  return Held(*this);
}

void MachineLock::acquire() {
  if (!environment_variable(kLockHeldVariable).empty()) return;
  // All users share one lock file, whatever their LLM_DYNO_HOME or TMPDIR.
  const std::string chosen = environment_variable("LLM_DYNO_LOCK");
  const Path path =
      chosen.empty() ? shared_temporary_folder() / "llm-dyno.lock" : expand_home(chosen);
  FileLock file = FileLock::on_public_lock_file(path);
  if (!file.is_open()) {
    if (std::exchange(has_warned_, true)) return;
    reporter_.warning(
        fmt::format("cannot open {} ({}), so another llm-dyno could measure at the same "
                    "time. Set LLM_DYNO_LOCK to a writable path.",
                    path.string(), file.open_failure().message()));
    return;
  }
  for (bool said = false; file.try_lock(LockKind::kExclusive) == LockAttempt::kHeldElsewhere;
       said = true) {
    if (!said) reporter_.note("Waiting for another llm-dyno to finish measuring on this machine.");
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  file_ = std::move(file);
  set_environment_variable(kLockHeldVariable, "1");
}

void MachineLock::release() {
  if (--holds_ > 0 || !file_.is_open()) return;
  unset_environment_variable(kLockHeldVariable);
  file_.release();
}

}  // namespace dyno
