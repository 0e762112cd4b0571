#include "base/error.h"
#include "base/os/interrupt.h"
#include "base/reporter.h"
#include "base/secrets.h"
#include "commands/commands.h"
#include "measure/invocation.h"

int main(int count, char** words) {
  dyno::StandardErrorReporter reporter;
  try {
    dyno::install_interrupt_handlers();
    dyno::remember_secrets_in_environment();
    for (int index = 1; index < count; ++index) dyno::remember_secrets_in(words[index]);
    dyno::Invocation invocation({words + 1, words + count}, reporter);
    return dyno::run_command_line(invocation, [](dyno::Command& root) {
      dyno::add_checkup_command(root);
      dyno::add_bench_command(root);
      dyno::add_traffic_command(root);
      dyno::add_kernels_command(root);
      dyno::add_tune_command(root);
      dyno::add_predict_command(root);
      dyno::add_sweep_command(root);
      dyno::add_import_command(root);
      dyno::add_probe_command(root);
      dyno::add_generate_command(root);
      dyno::add_exec_command(root);
      dyno::add_runs_command(root);
      dyno::add_show_command(root);
      dyno::add_forget_command(root);
      dyno::add_compare_command(root);
      dyno::add_bisect_command(root);
      dyno::add_report_command(root);
      dyno::add_model_command(root);
      dyno::add_runtime_command(root);
      dyno::add_clean_command(root);
    });
  } catch (const dyno::Interrupted&) {
    reporter.clear_progress();
    return dyno::kInterrupted;
  } catch (const dyno::UsageError& failure) {
    reporter.error(failure.what());
    return dyno::kWrongUsage;
  } catch (const std::exception& failure) {
    reporter.error(failure.what());
    return dyno::kFailed;
  }
}
