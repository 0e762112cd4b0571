#include "measure/run_recorder.h"

#include <random>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/reporter.h"
#include "store/result_store.h"

namespace dyno {

Run start_run(RunCommand command, const std::vector<std::string>& arguments,
              const Properties& machine) {
  std::random_device entropy;
  return {.id = fmt::format("{:08x}{:04x}", entropy(), entropy() & 0xffffU),
          .command = command,
          .started = utc_timestamp(),
          .arguments = arguments,
          .machine = machine};
}

RunRecorder::RunRecorder(RunCommand command, const Machine& machine, Invocation& invocation)
    : invocation_(invocation),
      run_(start_run(command, invocation.arguments(), machine.properties())) {}

void RunRecorder::save(bool complete) {
  run_.complete = complete;
  run_.hide_secrets();
  if (run_.results.empty() || !environment_variable(kUnstoredRunVariable).empty()) return;
  try {
    invocation_.store().save(run_);
    saved_ = true;
  } catch (const Error& failure) {
    saved_ = false;
    if (!std::exchange(warned_, true)) {
      invocation_.reporter().warning(
          fmt::format("this run is not being saved: {}", failure.what()));
    }
  }
}

}  // namespace dyno
