#include <algorithm>

#include "backends/runtime_catalog.h"
#include "base/environment.h"
#include "base/text.h"
#include "cli/flag_values.h"
#include "cli/measuring.h"
#include "runner/kernel_bench.h"

namespace dyno {
namespace {

struct KernelsFlags {
  KernelSelection selection;
  bool all = false;
  bool list = false;
  bool fail_on_miss = false;
  std::optional<std::string> backend;
  std::optional<std::string> threads;
  std::optional<std::string> targets;
  MeasuringFlags measuring;
};

KernelPlan parse_plan(const KernelsFlags& flags) {
  KernelSelection selection = flags.selection;
  if (flags.all)
    selection.groups.insert(selection.groups.end(), std::begin(kKernelGroups),
                            std::end(kKernelGroups));
  selection.targets_are_users = flags.targets.has_value();
  if (flags.targets) {
    selection.targets = read_targets(expand_home(*flags.targets));
  } else if (!selection.model || flags.fail_on_miss) {
    selection.targets = default_targets();  // Their shapes are not the model's.
  }
  KernelPlan plan = plan_kernels(selection);
  const auto is_planned = [&](const Target& target) {
    return std::any_of(plan.cases.begin(), plan.cases.end(), [&](const PlannedCase& planned) {
      return planned.shape.name() == target.shape.name();
    });
  };
  if (flags.fail_on_miss && std::none_of(plan.targets.begin(), plan.targets.end(), is_planned)) {
    throw UsageError(
        "--fail-on-miss has no target among these cases. Run more groups, or give --targets.");
  }
  return plan;
}

ExitCode run_kernels(const KernelsFlags& flags, const std::vector<std::string>& arguments) {
  if (flags.backend && !equal_ignoring_case(trim(*flags.backend), "cpu")) {
    throw UsageError("'kernels' has no backend '{}'. Use cpu.", *flags.backend);
  }
  const Machine machine = survey_machine();
  const KernelRequest request{.options = flags.measuring.options(),
                              .threads = flags.threads
                                             ? parse_count("-t", *flags.threads, 1, kMostThreads)
                                             : machine.placement.default_threads,
                              .quick = flags.selection.quick,
                              .check_memory = !flags.measuring.skip_memory_check};
  Measurement measurement(flags.measuring, "kernels", arguments, machine);
  KernelPlan plan = parse_plan(flags);
  if (flags.list) {
    for (const PlannedCase& planned : plan.cases)
      print_output(printable(planned.shape.name()) + "\n");
    return kDone;
  }
  std::optional<Manifest> baseline;
  if (flags.measuring.compare) baseline = measurement.load_saved_runtime();
  KernelBench bench(request, std::move(plan), machine, choose_runtime("cpu"),
                    baseline ? &*baseline : nullptr);
  return measurement.run(bench, flags.fail_on_miss);
}

}  // namespace

void add_kernels_command(Command& root) {
  const auto flags = std::make_shared<KernelsFlags>();
  Command command =
      root.add_command("kernels", "Time our kernels against the roofline, targets or a baseline",
                       "kernels --quick --bench matmul --compare");
  KernelSelection& selection = flags->selection;
  command.repeatable("--bench", "GROUP", selection.groups,
                     "attention, rope, norm, matmul, lora or e2e; repeat it for more");
  command.flag("--all", flags->all, "Every group (the default)");
  command.repeatable("--case", "NAME", selection.cases,
                     "One case of any shape, or all whose names hold this text");
  command.flag("--quick", selection.quick, "Fewer shapes and shorter samples");
  command.option("--model", "MODEL", selection.model, "Take the shapes from this model");
  command.flag("--list", flags->list, "Print the cases' names, and run nothing");
  command.option("--backend", "B", flags->backend, "cpu");
  command.option("-t,--threads", "N", flags->threads, "Threads (default: one for each fast core)");
  command.option("--targets", "FILE", flags->targets,
                 "A TOML file, in place of the built-in targets");
  command.flag("--fail-on-miss", flags->fail_on_miss, "Exit 3 if a target is missed");
  flags->measuring.declare(
      command, "Stop after this long, but for confirming a slowdown (default: no limit)");
  command.on_run([flags](const auto& arguments) { return run_kernels(*flags, arguments); });
}

}  // namespace dyno
