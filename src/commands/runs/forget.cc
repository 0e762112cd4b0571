#include <fmt/format.h>

#include "base/error.h"
#include "base/reporter.h"
#include "commands/commands.h"
#include "measure/invocation.h"
#include "store/result_store.h"

namespace dyno {
namespace {

ExitCode forget_runs(const std::vector<std::string>& references, Invocation& invocation) {
  if (references.empty()) throw UsageError("'forget' needs a RUN. 'llm-dyno runs' lists them.");
  for (const std::string& id : invocation.store().forget(references)) {
    invocation.reporter().note(fmt::format("Forgot the run {}.", id));
  }
  return kDone;
}

}  // namespace

void add_forget_command(Command& root) {
  const auto references = std::make_shared<std::vector<std::string>>();
  Command command = root.add_command(
      "forget", "Remove stored runs, and with them their part in calibration", "forget last");
  command.allow_many("RUN", *references, "A run's id, the start of one, or 'last'");
  command.on_run(
      [references](Invocation& invocation) { return forget_runs(*references, invocation); });
}

}  // namespace dyno
