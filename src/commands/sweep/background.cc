#include "commands/sweep/background.h"

#include "base/error.h"
#include "base/os/system.h"
#include "base/reporter.h"

namespace dyno::sweep {
namespace {

constexpr double kInhibitorStartSeconds = 10;

}  // namespace

// The inhibitor holds for as long as `cat` runs, and an echo shows that it has got that far.
std::unique_ptr<ChildProcess> hold_off_sleep(Reporter& reporter) {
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
    reporter.warning(
        fmt::format("sleep cannot be held off, so turn it off yourself if this machine sleeps: {}",
                    failure.what()));
    return nullptr;
  }
}

}  // namespace dyno::sweep
