#include <algorithm>

#include "base/os/environment.h"
#include "base/text.h"
#include "commands/common/flag_values.h"
#include "commands/common/measuring.h"
#include "commands/kernels/kernel_bench.h"

namespace dyno {
namespace {

struct KernelsFlags {
  KernelSelection selection;
  bool all = false;
  bool list = false;
  bool fail_on_miss = false;
  std::vector<std::string> backends;
  std::optional<std::string> threads;
  std::optional<std::string> targets;
  MeasuringFlags measuring;
};

std::vector<RuntimeChoice> parse_runtimes(const KernelsFlags& flags) {
  std::vector<RuntimeChoice> choices;
  for (const std::string& text : flags.backends) {
    const std::optional<RuntimeChoice> choice = parse_runtime_choice(text);
    if (!choice) {
      throw UsageError(
          "'kernels' has no backend '{}'. Use cpu, cuda[:DEVICE] or llama[:DEVICE][=FOLDER].",
          text);
    }
    choices.push_back(*choice);
  }
  // One other engine is shown beside ours, and ours is judged against it.
  if (choices.empty() || (choices.size() == 1 && !is_our_engine(choices[0].kind))) {
    choices.push_back({"cpu"});
  }
  return choices;
}

std::vector<KernelSubject> make_kernel_subjects(const std::vector<RuntimeChoice>& choices,
                                                size_t cases, Measurement& measurement) {
  std::vector<std::string> labels(choices.size());
  std::transform(choices.begin(), choices.end(), labels.begin(),
                 std::mem_fn(&RuntimeChoice::label));
  labels = numbered_where_repeated(labels);
  std::vector<KernelSubject> subjects;
  const bool has_ours =
      std::any_of(choices.begin(), choices.end(),
                  [](const RuntimeChoice& choice) { return choice.kind == "cpu"; });
  if (const auto saved = measurement.saved_runtime(has_ours, choices.size())) {
    subjects.emplace_back(std::string(kBaselineLabel), RuntimeChoice{"cpu"}, *saved, cases);
  }
  for (size_t index = 0; index < choices.size(); ++index) {
    subjects.emplace_back(labels[index], choices[index], std::nullopt, cases);
  }
  return subjects;
}

KernelPlan parse_plan(const KernelsFlags& flags, const std::vector<RuntimeChoice>& choices) {
  KernelSelection selection = flags.selection;
  selection.with_other_types =
      std::any_of(choices.begin(), choices.end(),
                  [](const RuntimeChoice& choice) { return choice.kind == "llama"; });
  if (flags.all) {
    selection.groups.insert(selection.groups.end(), std::begin(kKernelGroups),
                            std::end(kKernelGroups));
  }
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
  const std::vector<RuntimeChoice> choices = parse_runtimes(flags);
  const Machine machine = survey_machine_and_gpus();
  const KernelRequest request{.options = flags.measuring.options(),
                              .threads = flags.threads
                                             ? parse_count("-t", *flags.threads, 1, kMostThreads)
                                             : machine.placement.default_threads,
                              .quick = flags.selection.quick,
                              .check_memory = !flags.measuring.skip_memory_check};
  Measurement measurement(flags.measuring, RunCommand::kKernels, arguments, machine);
  refuse_flags("'kernels --all'", {{"--bench", flags.all && !flags.selection.groups.empty()}});
  if (flags.list) {
    flags.measuring.refuse_rounds("'kernels --list'");
    refuse_flags("'kernels --list'", {{"-t", flags.threads.has_value()},
                                      {"--fail-on-miss", flags.fail_on_miss},
                                      {"--anonymize", flags.measuring.output.anonymize},
                                      {"--json or --format", flags.measuring.output.is_given()},
                                      {"--html", flags.measuring.report.file.has_value()},
                                      {"--open", flags.measuring.report.open}});
  }
  KernelPlan plan = parse_plan(flags, choices);
  if (flags.list) {
    for (const PlannedCase& planned : plan.cases) {
      print_output(printable(planned.shape.name()) + "\n");
    }
    return kDone;
  }
  std::vector<KernelSubject> subjects =
      make_kernel_subjects(choices, plan.cases.size(), measurement);
  KernelBench bench(request, std::move(plan), machine, std::move(subjects));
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
  command.repeatable(
      "--backend", "B", flags->backends,
      "cpu (default), cuda[:DEVICE], or llama[:DEVICE][=FOLDER] beside cpu; repeat it for more");
  command.option("-t,--threads", "N", flags->threads, "Threads (default: one for each fast core)");
  command.option("--targets", "FILE", flags->targets,
                 "A TOML file, in place of the built-in targets");
  command.flag("--fail-on-miss", flags->fail_on_miss, "Exit 3 if a target is missed");
  flags->measuring.declare(
      command, "Stop after this long, but for confirming a slowdown (default: no limit)");
  command.on_run([flags](const auto& arguments) { return run_kernels(*flags, arguments); });
}

}  // namespace dyno
