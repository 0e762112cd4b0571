#include "measure/machine_lock.h"

#include <chrono>
#include <thread>
#include <utility>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/interrupt.h"
#include "base/os/process.h"
#include "base/reporter.h"
#include "base/text.h"

namespace dyno {
namespace {

// Only its command is named, since another user's arguments may be private.
std::string describe_holder(std::optional<int> process) {
  if (!process) return "another llm-dyno";
  const std::string arguments = read_file(fmt::format("/proc/{}/cmdline", *process)).value_or("");
  const std::vector<std::string_view> words = split(arguments, '\0');
  return fmt::format("another llm-dyno ({}process {})",
                     words.size() > 2 ? fmt::format("{:.20}, ", words[1]) : "", *process);
}

}  // namespace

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
    if (!said) {
      reporter_.note(
          fmt::format("Waiting for {} to finish measuring.", describe_holder(file.signer())));
    }
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  file.sign();
  file_ = std::move(file);
  set_environment_variable(kLockHeldVariable, "1");
}

void MachineLock::release() {
  if (--holds_ > 0 || !file_.is_open()) return;
  unset_environment_variable(kLockHeldVariable);
  file_.release();
}

}  // namespace dyno
