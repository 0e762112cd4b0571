#include "measure/run_recorder.h"

#include <random>
#include <utility>

#include "base/clock.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/progress.h"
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

RunRecorder::RunRecorder(RunCommand command, const std::vector<std::string>& arguments,
                         const Machine& machine)
    : run_(start_run(command, arguments, machine.properties())) {}

void RunRecorder::save(bool complete) {
  run_.complete = complete;
  run_.hide_secrets();
  if (run_.results.empty() || !environment_variable(kUnstoredRunVariable).empty()) return;
  try {
    ResultStore(ResultStore::default_path()).save(run_);
    saved_ = true;
  } catch (const Error& failure) {
    saved_ = false;
    if (!std::exchange(warned_, true)) {
      print_warning(fmt::format("this run is not being saved: {}", failure.what()));
    }
  }
}

}  // namespace dyno
