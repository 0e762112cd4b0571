#include "measure/machine_lock.h"

#include <chrono>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/interrupt.h"
#include "base/os/process.h"
#include "base/progress.h"

namespace dyno {

MachineLock::MachineLock() {
  if (!environment_variable(kLockHeldVariable).empty()) return;
  // All users share one lock file, whatever their LLM_DYNO_HOME or TMPDIR.
  const std::string chosen = environment_variable("LLM_DYNO_LOCK");
  const Path path =
      chosen.empty() ? shared_temporary_folder() / "llm-dyno.lock" : expand_home(chosen);
  file_ = FileLock::on_public_lock_file(path);
  if (!file_.is_open()) {
    static bool warned = false;
    if (std::exchange(warned, true)) return;
    print_warning(
        fmt::format("cannot open {} ({}), so another llm-dyno could measure at the same "
                    "time. Set LLM_DYNO_LOCK to a writable path.",
                    path.string(), file_.open_failure().message()));
    return;
  }
  for (bool said = false; file_.try_lock(LockKind::kExclusive) == LockAttempt::kHeldElsewhere;
       said = true) {
    if (!said) print_note("Waiting for another llm-dyno to finish measuring on this machine.");
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  set_environment_variable(kLockHeldVariable, "1");
}

MachineLock::~MachineLock() {
  if (file_.is_open()) unset_environment_variable(kLockHeldVariable);
}

}  // namespace dyno
