#include "commands/sweep/background.h"

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>

#include "base/error.h"
#include "base/os/system.h"
#include "base/progress.h"

namespace dyno::sweep {
namespace {

constexpr double kInhibitorStartSeconds = 10;

}  // namespace

int detach(const Path& output) {
  const FileDescriptor nothing(open("/dev/null", O_RDONLY | O_CLOEXEC));
  const FileDescriptor file(open(output.c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666));
  if (!file.is_open()) throw Error("cannot write {}: {}", output.string(), describe_errno(errno));
  clear_progress();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child < 0) throw Error("cannot start a process: {}", describe_errno(errno));
  if (child > 0) return child;
  setsid();
  dup2(nothing.number(), STDIN_FILENO);
  dup2(file.number(), STDOUT_FILENO);
  dup2(file.number(), STDERR_FILENO);
  return 0;
}

// The inhibitor holds for as long as `cat` runs, and an echo shows that it has got that far.
std::unique_ptr<ChildProcess> hold_off_sleep() {
  ProcessCommand command{{"systemd-inhibit", "--what=sleep:idle", "--who=llm-dyno",
                          "--why=A sweep is running", "cat"}};
  if (operating_system_name() == "macos") command.words = {"caffeinate", "-i", "-s", "cat"};
  try {
    auto inhibitor = std::make_unique<ChildProcess>(command);
    inhibitor->send_line("awake");
    const Deadline deadline(kInhibitorStartSeconds);
    if (inhibitor->read_line(deadline) == "awake") return inhibitor;
    throw Error("{}", inhibitor->explain(fmt::format("{} {}", command.words[0],
                                                     inhibitor->wait(deadline).describe())));
  } catch (const Error& failure) {
    print_warning(
        fmt::format("sleep cannot be held off, so turn it off yourself if this machine sleeps: {}",
                    failure.what()));
    return nullptr;
  }
}

}  // namespace dyno::sweep
