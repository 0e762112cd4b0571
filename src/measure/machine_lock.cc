#include "measure/machine_lock.h"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>

#include <cerrno>
#include <cstdlib>
#include <thread>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/interrupt.h"
#include "base/progress.h"

namespace dyno {
namespace {

// Shared by all users, whatever their LLM_DYNO_HOME.
FileDescriptor open_lock_file(const Path& path) {
  constexpr int kFlags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
  // In a sticky folder, O_CREAT is refused on another user's file even though it exists.
  FileDescriptor file(open(path.c_str(), kFlags));
  if (!file.is_open()) {
    file = FileDescriptor(open(path.c_str(), kFlags | O_CREAT, 0444));
    if (file.is_open()) fchmod(file.number(), 0444);  // Whatever the umask.
  }
  return file;
}

}  // namespace

MachineLock::MachineLock() {
  if (!environment_variable(kLockHeldVariable).empty()) return;
  // Not TMPDIR, which often differs by user or by job.
  const std::string chosen = environment_variable("LLM_DYNO_LOCK");
  const Path path = chosen.empty() ? "/tmp/llm-dyno.lock" : expand_home(chosen);
  file_ = open_lock_file(path);
  if (!file_.is_open()) {
    static bool warned = false;
    if (std::exchange(warned, true)) return;
    print_warning(
        fmt::format("cannot open {} ({}), so another llm-dyno could measure at the same "
                    "time. Set LLM_DYNO_LOCK to a writable path.",
                    path.string(), describe_errno(errno)));
    return;
  }
  for (bool said = false; flock(file_.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
       said = true) {
    if (!said) print_note("Waiting for another llm-dyno to finish measuring on this machine.");
    throw_if_interrupted();
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
  setenv(kLockHeldVariable, "1", 1);
}

MachineLock::~MachineLock() {
  if (file_.is_open()) unsetenv(kLockHeldVariable);
}

}  // namespace dyno
