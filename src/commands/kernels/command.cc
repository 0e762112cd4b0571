#include <algorithm>

#include "base/os/environment.h"
#include "base/reporter.h"
#include "base/text.h"
#include "commands/common/flag_values.h"
#include "commands/common/measuring.h"
#include "commands/kernels/kernel_bench.h"
#include "measure/invocation.h"
#include "model/cost/model_layout.h"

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
  std::optional<std::string> layout;
  MeasuringFlags measuring;
};

std::vector<BackendSpec> parse_runtimes(const KernelsFlags& flags) {
  std::vector<BackendSpec> specs;
  for (const std::string& text : flags.backends) {
    const std::optional<BackendSpec> spec = parse_runtime_spec(text);
    if (!spec) {
      throw UsageError(
          "'kernels' has no backend '{}'. Use cpu, cuda[:DEVICE] or llama[:DEVICE][=FOLDER].",
          text);
    }
    specs.push_back(*spec);
  }
  // If only another engine is named, ours runs after it, and so is compared with it.
  if (specs.empty() || (specs.size() == 1 && !specs[0].capabilities().is_own_engine)) {
    specs.push_back(BackendSpec::own_cpu_engine());
  }
  return specs;
}

std::vector<KernelSubject> make_kernel_subjects(const KernelsFlags& flags,
                                                const std::vector<BackendSpec>& specs, size_t cases,
                                                Measurement& measurement) {
  std::vector<KernelSubject> subjects;
  const bool has_ours = std::any_of(specs.begin(), specs.end(), [](const BackendSpec& spec) {
    return spec.capabilities().can_be_baseline;
  });
  if (const auto saved = measurement.saved_runtime(has_ours, specs.size())) {
    subjects.emplace_back(std::string(kBaselineLabel), BackendSpec::own_cpu_engine(), *saved,
                          cases);
  }
  const std::vector<std::string> labels = labels_of(specs);
  for (size_t index = 0; index < specs.size(); ++index) {
    subjects.emplace_back(labels[index], specs[index], std::nullopt, cases);
  }
  std::vector<Participant> participants(subjects.size());
  std::transform(subjects.begin(), subjects.end(), participants.begin(),
                 std::mem_fn(&KernelSubject::participant));
  const std::vector<Baselines> baselines = pair_up(
      participants, {.across_kinds = PairingRole::kPrimary, .against = flags.measuring.against});
  for (size_t index = 0; index < subjects.size(); ++index) {
    subjects[index].set_baselines(baselines[index]);
  }
  return subjects;
}

// Cases are small enough for memory, so the automatic mode leaves each in the layout of its name.
std::optional<WeightLayout> parse_case_layout(const KernelsFlags& flags,
                                              const std::vector<BackendSpec>& specs) {
  const bool has_layouts = std::any_of(specs.begin(), specs.end(), [](const BackendSpec& spec) {
    return spec.capabilities().is_own_cpu_engine();
  });
  refuse_flags("'kernels' without the cpu backend", {{"--layout", flags.layout && !has_layouts}});
  const LayoutMode mode = flags.layout ? parse_layout_mode(*flags.layout) : LayoutMode::kAuto;
  if (mode == LayoutMode::kAuto) return std::nullopt;
  return mode == LayoutMode::kInPlace ? WeightLayout::kInPlace : WeightLayout::kRepacked;
}

KernelPlan parse_plan(const KernelsFlags& flags, const std::vector<BackendSpec>& specs,
                      Reporter& reporter) {
  KernelSelection selection = flags.selection;
  selection.layout = parse_case_layout(flags, specs);
  selection.with_other_types = std::any_of(specs.begin(), specs.end(), [](const BackendSpec& spec) {
    return !spec.capabilities().is_own_engine;
  });
  if (flags.all) {
    selection.groups.insert(selection.groups.end(), std::begin(kKernelGroups),
                            std::end(kKernelGroups));
  }
  selection.targets_are_users = flags.targets.has_value();
  if (flags.targets) {
    selection.targets = read_targets(expand_home(*flags.targets));
  } else if (!selection.model || flags.fail_on_miss) {
    // With --model the built-in targets are normally left out, since their shapes are not its own.
    selection.targets = default_targets();
  }
  KernelPlan plan = plan_kernels(selection, reporter);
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

ExitCode run_kernels(const KernelsFlags& flags, Invocation& invocation) {
  const std::vector<BackendSpec> specs = parse_runtimes(flags);
  const Machine machine = survey_machine_and_gpus(invocation.reporter());
  const KernelRequest request{.options = flags.measuring.options(),
                              .threads = flags.threads
                                             ? parse_count("-t", *flags.threads, 1, kMaxThreads)
                                             : machine.placement.default_threads,
                              .quick = flags.selection.quick,
                              .check_memory = !flags.measuring.skip_memory_check};
  Measurement measurement(flags.measuring, RunCommand::kKernels, machine, invocation);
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
  KernelPlan plan = parse_plan(flags, specs, invocation.reporter());
  if (flags.list) {
    for (const PlannedCase& planned : plan.cases) {
      print_output(printable(planned.shape.name()) + "\n", invocation.reporter());
    }
    return kDone;
  }
  std::vector<KernelSubject> subjects =
      make_kernel_subjects(flags, specs, plan.cases.size(), measurement);
  KernelBench bench(request, std::move(plan), machine, std::move(subjects), invocation);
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
                     "attention, recurrent, rope, norm, matmul, lora or e2e; repeat it for more");
  command.flag("--all", flags->all, "Every group (the default)");
  command.repeatable("--case", "NAME", selection.cases,
                     "One case of any shape, or all whose names hold this text");
  command.flag("--quick", selection.quick, "Fewer shapes and shorter samples");
  command.option("--model", "MODEL", selection.model, "Take the shapes from this model");
  command.option("--layout", "L", flags->layout,
                 "Our CPU kernels' weights: repacked, in-place, or auto (default), as names say");
  command.flag("--list", flags->list, "Print the cases' names, and run nothing");
  command.repeatable("--backend", "B", flags->backends,
                     "cpu (default), cuda[:DEVICE], or llama[:DEVICE][=FOLDER] beside cpu; "
                     "NAME:=B labels it; repeat it for more");
  command.option("-t,--threads", "N", flags->threads, "Threads (default: one for each fast core)");
  command.option("--targets", "FILE", flags->targets,
                 "A TOML file, in place of the built-in targets");
  command.flag("--fail-on-miss", flags->fail_on_miss, "Exit 3 if a target is missed");
  flags->measuring.declare(
      command, "Stop after this long, but for confirming a slowdown (default: no limit)");
  command.on_run([flags](Invocation& invocation) { return run_kernels(*flags, invocation); });
}

}  // namespace dyno
