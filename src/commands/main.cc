#include "base/error.h"
#include "base/os/interrupt.h"
#include "base/progress.h"
#include "base/secrets.h"
#include "commands/commands.h"

int main(int count, char** words) {
  try {
    dyno::install_interrupt_handlers();
    dyno::remember_secrets_in_environment();
    for (int index = 1; index < count; ++index) dyno::remember_secrets_in(words[index]);
    return dyno::run_command_line({words + 1, words + count}, [](dyno::Command& root) {
      dyno::add_checkup_command(root);
      dyno::add_bench_command(root);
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
      dyno::add_report_command(root);
      dyno::add_model_command(root);
      dyno::add_runtime_command(root);
      dyno::add_clean_command(root);
    });
  } catch (const dyno::Interrupted&) {
    dyno::clear_progress();
    return dyno::kInterrupted;
  } catch (const dyno::UsageError& failure) {
    dyno::print_error(failure.what());
    return dyno::kWrongUsage;
  } catch (const std::exception& failure) {
    dyno::print_error(failure.what());
    return dyno::kFailed;
  }
}
