#include "commands/tune/tune.h"

#include "base/clock.h"
#include "base/reporter.h"
#include "base/text.h"
#include "commands/common/flag_values.h"
#include "commands/common/measuring.h"
#include "commands/common/work_flags.h"
#include "commands/traffic/load.h"
#include "commands/tune/settings/search.h"
#include "measure/invocation.h"
#include "render/cells.h"
#include "results/run.h"
#include "results/tuning_rows.h"

namespace dyno {
namespace {

struct TuneFlags {
  std::string model;
  std::optional<std::string> backend;
  std::optional<std::string> budget;
  std::optional<std::string> goal;
  std::optional<std::string> workload;
  std::optional<std::string> users;
  std::optional<std::string> context;
  std::optional<std::string> draft;
  bool may_change_accuracy = false;
  bool show = false;
  bool clear = false;
  bool audit = false;
  bool skip_run = false;
  WorkFlags work;
  TuningFlags tuning;
  MeasuringFlags measuring;
};

void clear_all(const Path& folder, Invocation& invocation) {
  invocation.warn_of_unreadable_runtimes();
  invocation.reporter().note(
      fmt::format("Removed {} from {}.",
                  counted(std::to_string(remove_profiles(folder)), "profile"), folder.string()));
}

ExitCode show_profiles(const TuneFlags& flags, const BackendSpec& engine, Invocation& invocation) {
  const Path folder = flags.tuning.profile_location();
  invocation.warn_of_unreadable_runtimes();
  protocol::Tuned listed = list_profile_rows(engine, folder);
  for (const std::string& warning : listed.warnings) invocation.reporter().warning(warning);
  if (listed.results.empty()) {
    invocation.reporter().note(
        fmt::format("{} has no plans. Make some with: llm-dyno tune MODEL", folder.string()));
  }
  Run run{.id = "profiles",
          .command = RunCommand::kTune,
          .started = utc_timestamp(),
          .arguments = invocation.arguments(),
          .machine = survey_machine().properties(),
          .complete = true};
  run.set_results(std::move(listed.results));
  run.profiles = take_profile_listings(run.results);
  flags.measuring.output.print(run, invocation.reporter());
  return kDone;
}

ServedWork parse_served_work(const TuneFlags& flags, const BackendSpec& backend) {
  if (!backend.capabilities().is_server) {
    throw UsageError("--workload holds conversations with a server. Add --backend llama-server.");
  }
  refuse_flags("a search with --workload", {{"--goal", flags.goal.has_value()},
                                            {"-p", !flags.work.prompts.empty()},
                                            {"-n", !flags.work.generations.empty()},
                                            {"-d", !flags.work.depths.empty()}});
  ServedWork work{.scenario = traffic::find_scenario(flags.workload.value()),
                  .users = parse_count("--users", flags.users.value_or("1"), 1, traffic::kMaxUsers),
                  .draft = flags.draft};
  if (flags.context) work.context = parse_count("--context", *flags.context, 1, kMaxTokens);
  return work;
}

Goal parse_goal(const TuneFlags& flags) {
  if (flags.workload) return Goal::kTurn;
  const bool has_prompt = !flags.work.prompts.empty();
  const char* implied = flags.work.generations.empty() ? "prefill" : "latency";
  const std::string name = to_lower(trim(flags.goal.value_or(has_prompt ? implied : "decode")));
  if (name == "decode") return Goal::kDecode;
  if (name == "prefill") return Goal::kPrefill;
  if (name == "latency") return Goal::kLatency;
  throw UsageError("there is no goal '{}'. Use decode, prefill or latency.", name);
}

int only_value(const char* flag, const std::vector<int>& values) {
  if (values.size() == 1) return values.front();
  throw UsageError("settings are searched for one piece of work. Give {} one value{}.", flag,
                   values.empty() ? " above 0, or another --goal" : "");
}

ExitCode search_settings(const TuneFlags& flags, const BackendSpec& backend,
                         Invocation& invocation) {
  const std::string use = fmt::format("a search of {}'s settings", backend.text());
  if (flags.work.kv_type) {
    throw UsageError("{} takes no --kv-type. --allow-accuracy-change tries KV types.", use);
  }
  refuse_flags(use, {{"--show", flags.show},
                     {"--clear", flags.clear},
                     {"--no-run", flags.skip_run},
                     {"--parallel", !flags.work.parallels.empty()},
                     {"--layout", !flags.work.layouts.empty()},
                     {"--precision", flags.measuring.precision.has_value()},
                     {"--max-secs", flags.measuring.budget.has_value()},
                     {"--tuning-folder", flags.tuning.folder.has_value()}});
  if (flags.model.empty()) throw UsageError("{} needs a MODEL.", use);
  const BenchRequest work = flags.work.request();
  SearchRequest request{.backend = backend,
                        .goal = parse_goal(flags),
                        .depth = only_value("-d", work.depths),
                        .thread_counts = work.thread_counts,
                        .budget_seconds = parse_seconds(
                            "--budget-secs", flags.budget.value_or(flags.workload ? "900" : "300")),
                        .may_change_accuracy = flags.may_change_accuracy,
                        .check_memory = !flags.measuring.skip_memory_check,
                        .audit = flags.audit,
                        .options = flags.measuring.options()};
  if (flags.workload) request.served = parse_served_work(flags, backend);
  refuse_flags("this --goal", {{"-p", request.goal == Goal::kDecode && work.prompt_sizes &&
                                          !work.prompt_sizes->empty()},
                               {"-n", request.goal == Goal::kPrefill && work.generation_sizes &&
                                          !work.generation_sizes->empty()}});
  if (request.goal == Goal::kPrefill || request.goal == Goal::kLatency) {
    request.prompt_tokens = only_value("-p", work.prompt_sizes.value_or(std::vector{512}));
  }
  if (request.goal == Goal::kDecode || request.goal == Goal::kLatency) {
    const int default_tokens = request.goal == Goal::kDecode ? 32 : 128;
    request.generated_tokens =
        only_value("-n", work.generation_sizes.value_or(std::vector{default_tokens}));
  }
  const Machine machine = survey_machine_and_gpus(invocation.reporter());
  Measurement measurement(flags.measuring, RunCommand::kTune, machine, invocation);
  const ModelSource source(flags.model, invocation.reporter());
  SettingsSearch search(request, source, machine, invocation);
  return measurement.run(search);
}

void refuse_measuring(const TuneFlags& flags, std::string_view command) {
  flags.measuring.refuse_rounds(command);
  refuse_flags(command, {{"-p", !flags.work.prompts.empty()},
                         {"-n", !flags.work.generations.empty()},
                         {"-d", !flags.work.depths.empty()},
                         {"-t", !flags.work.threads.empty()},
                         {"--parallel", !flags.work.parallels.empty()},
                         {"--kv-type", flags.work.kv_type.has_value()},
                         {"--layout", !flags.work.layouts.empty()},
                         {"--budget-secs", flags.budget.has_value()},
                         {"--audit", flags.audit},
                         {"--no-run", flags.skip_run},
                         {"--html", flags.measuring.report.file.has_value()},
                         {"--open", flags.measuring.report.open}});
}

ExitCode run_tune(const TuneFlags& flags, Invocation& invocation) {
  const BackendSpec engine =
      flags.backend ? BackendSpec::parse(*flags.backend) : BackendSpec::own_cpu_engine();
  if (!flags.workload) {
    refuse_flags("'tune' without --workload", {{"--users", flags.users.has_value()},
                                               {"--context", flags.context.has_value()},
                                               {"--draft", flags.draft.has_value()}});
  }
  if (flags.workload || !engine.capabilities().is_own_engine) {
    return search_settings(flags, engine, invocation);
  }
  if (flags.goal || flags.may_change_accuracy) {
    throw UsageError(
        "--goal and --allow-accuracy-change are for another engine. Name it with --backend.");
  }
  if (flags.show && (flags.clear || !flags.model.empty())) {
    throw UsageError(
        "--show lists every stored plan, since plans belong to shapes. Give it no MODEL and no "
        "--clear.");
  }
  if (flags.model.empty() && !flags.clear && !flags.show) {
    throw UsageError("'tune' needs a MODEL, --show or --clear.");
  }
  if (flags.model.empty()) refuse_measuring(flags, flags.show ? "'tune --show'" : "'tune --clear'");
  if (flags.skip_run) flags.measuring.refuse_rounds("'tune --no-run'");
  if (flags.show) return show_profiles(flags, engine, invocation);
  if (flags.model.empty()) {
    refuse_flags("'tune --clear'", {{"--backend", flags.backend.has_value()},
                                    {"--json or --format", flags.measuring.output.is_given()},
                                    {"--anonymize", flags.measuring.output.anonymize}});
    clear_all(flags.tuning.profile_location(), invocation);
    return kDone;
  }
  if (!engine.capabilities().is_cpu_only()) {
    refuse_flags("'tune' on a GPU", {{"--layout", !flags.work.layouts.empty()}});
  }
  if (flags.work.layout_modes().size() > 1) {
    throw UsageError("plans are tuned for one layout at a time. Give --layout one value.");
  }
  TuneRequest request{flags.work.request(),
                      parse_seconds("--budget-secs", flags.budget.value_or("30")), flags.audit,
                      !flags.skip_run, engine};
  request.work.options = flags.measuring.options();
  request.work.check_memory = !flags.measuring.skip_memory_check;
  request.work.profiles = flags.tuning.profile_location();
  const Machine machine = survey_machine_and_gpus(invocation.reporter());
  Measurement measurement(flags.measuring, RunCommand::kTune, machine, invocation);
  const ModelSource source(flags.model, invocation.reporter());
  if (flags.clear) clear_all(request.work.profiles, invocation);
  Tune tune(request, source, machine, invocation);
  return measurement.run(tune);
}

}  // namespace

void add_tune_command(Command& root) {
  const auto flags = std::make_shared<TuneFlags>();
  Command command = root.add_command(
      "tune", "Choose our kernels' plans, or another engine's settings, by measurement",
      "tune model.gguf -d 0,4096");
  command.allow("MODEL", flags->model, kModelHelp);
  command.option("--backend", "B", flags->backend,
                 "cpu (default) or cuda[:DEVICE] for plans; llama-bench[=COMMAND], "
                 "llama-server[=COMMAND], llama[:DEVICE][=FOLDER] or ollama for settings");
  command.option("--goal", "G", flags->goal,
                 "Of settings: decode (default), prefill, or latency of -p and -n");
  command.option("--workload", "W", flags->workload,
                 fmt::format("Tune a server, speculation included, for {}", kWorkloadHelp));
  command.option("--users", "N", flags->users, "The users of that workload (default 1)");
  command.option("--context", "N", flags->context, kConversationLengthHelp);
  command.option("--draft", "MODEL", flags->draft,
                 "The draft model to try (default: those that are found)");
  command.flag("--allow-accuracy-change", flags->may_change_accuracy,
               "Also try quantized KV caches");
  command.option("--budget-secs", "S", flags->budget,
                 "Time for plans (default 30), or for settings (300; 900 with --workload)");
  flags->work.declare(command);
  command.flag("--audit", flags->audit, "Also set the choice against an exhaustive search; slow");
  command.flag("--no-run", flags->skip_run, "Leave out the paired run of the model");
  command.flag("--show", flags->show, "List the stored plans");
  command.flag("--clear", flags->clear, "Remove all profiles; with a MODEL, then tune it");
  flags->tuning.declare_folder(command);
  flags->measuring.declare_rounds(
      command,
      "Time for each side of the paired run (default 20, unless -p, -n, -d or -r is given)");
  command.on_run([flags](Invocation& invocation) { return run_tune(*flags, invocation); });
}

}  // namespace dyno
