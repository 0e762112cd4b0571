#include <algorithm>
#include <set>

#include "base/text.h"
#include "commands/common/flag_values.h"
#include "commands/common/measuring.h"
#include "commands/common/source_flag.h"
#include "commands/common/work_flags.h"
#include "commands/traffic/traffic.h"

namespace dyno {
namespace {

struct TrafficFlags {
  std::string model;
  std::vector<std::string> backends;
  std::optional<std::string> workload;
  std::vector<std::string> users;
  std::vector<std::string> rates;
  std::optional<std::string> context;
  std::optional<std::string> max_ttft;
  std::optional<std::string> min_speed;
  bool with_plugin = false;
  bool gates = false;
  SourceFlag source;
  TuningFlags tuning;
  MeasuringFlags measuring;
};

// A bare number is in seconds, unless it is so large that milliseconds may have been meant.
double parse_ttft_limit(const std::string& text) {
  constexpr double kLikelyMilliseconds = 100;
  std::string_view unit = trim(text);
  const double number = take_number(unit).value_or(0);
  const std::string name = to_lower(trim(unit));
  if (number <= 0 || number > 1e9 || !(name.empty() || name == "s" || name == "ms")) {
    throw UsageError("--max-ttft takes a time such as 2s or 500ms, not '{}'.", text);
  }
  if (name.empty() && number >= kLikelyMilliseconds) {
    throw UsageError("--max-ttft {0:g} could mean {0:g}s or {0:g}ms. Write it with its unit.",
                     number);
  }
  return name == "ms" ? 1e-3 * number : number;
}

std::vector<traffic::Load> parse_loads(const TrafficFlags& flags, bool has_limits) {
  if (!flags.users.empty() && !flags.rates.empty()) {
    throw UsageError("--users and --rate are two ways to set the load. Give one of them.");
  }
  std::set<traffic::Load> loads;
  if (!flags.users.empty()) {
    for (const int users : parse_count_list("--users", flags.users, 1, traffic::kMaxUsers)) {
      loads.insert(traffic::Load::of_users(users));
    }
  }
  for (const std::string& list : flags.rates) {
    for (const std::string_view rate : split(list, ',')) {
      loads.insert({traffic::Load::Kind::kRate, parse_amount("--rate", rate, "req/s")});
    }
  }
  if (loads.empty() && !has_limits) loads.insert(traffic::Load::of_users(1));
  return {loads.begin(), loads.end()};
}

traffic::TrafficRequest parse_traffic_request(const TrafficFlags& flags) {
  traffic::TrafficRequest request{traffic::find_scenario(flags.workload.value_or("chat"))};
  if (flags.max_ttft) request.limits.max_ttft_seconds = parse_ttft_limit(*flags.max_ttft);
  if (flags.min_speed) {
    request.limits.min_speed = parse_amount("--min-speed", *flags.min_speed, "tok/s");
  }
  if (flags.context) request.context = parse_count("--context", *flags.context, 1, kMaxTokens);
  request.loads = parse_loads(flags, request.limits.any());
  request.options = flags.measuring.options();
  request.check_memory = !flags.measuring.skip_memory_check;
  request.profiles = flags.tuning.profiles();
  request.tunes_at_startup = flags.tuning.tunes_at_startup();
  if (request.searches()) {
    refuse_flags("a search for the most users",
                 {{"-r", flags.measuring.rounds.has_value()},
                  {"--precision", flags.measuring.precision.has_value()},
                  {"--threshold", flags.measuring.threshold.has_value()},
                  {"--against", flags.measuring.against.has_value()},
                  {"--compare", flags.gates}});
  }
  return request;
}

std::vector<BenchSubject> choose_servers(const TrafficFlags& flags, Reporter& reporter) {
  std::vector<BenchSubject> subjects = make_subjects(
      flags.backends.empty() ? std::vector<std::string>{"llama-server"} : flags.backends, reporter);
  for (const BenchSubject& subject : subjects) {
    if (subject.backend->capabilities().is_server) continue;
    throw UsageError(
        "{} is no server. 'traffic' takes --backend llama-server[=COMMAND], ollama[=URL] or "
        "openai=URL.",
        subject.backend->kind());
  }
  if (flags.with_plugin) {
    subjects = with_plugin_twins(std::move(subjects), flags.source.folder(), reporter);
  } else {
    refuse_flags("a run without --with-plugin",
                 {{"--source", flags.source.given.has_value()},
                  {"--tuning", flags.tuning.mode.has_value()},
                  {"--tuning-folder", flags.tuning.folder.has_value()}});
  }
  if (subjects.size() == 1) {
    refuse_flags("a run of one backend", {{"--threshold", flags.measuring.threshold.has_value()},
                                          {"--compare", flags.gates}});
  }
  pair_subjects(subjects,
                {.across_kinds = PairingRole::kAdvisory, .against = flags.measuring.against});
  return subjects;
}

ExitCode run_traffic(TrafficFlags flags, Invocation& invocation) {
  if (flags.gates) flags.measuring.compare = kDefaultBaselineName;
  traffic::TrafficRequest request = parse_traffic_request(flags);
  Reporter& reporter = invocation.reporter();
  std::vector<BenchSubject> subjects = choose_servers(flags, reporter);
  const Machine machine = survey_machine_and_gpus(reporter);
  Measurement measurement(flags.measuring, RunCommand::kTraffic, machine, invocation);
  const ModelSource source = find_model(
      flags.model.empty() ? std::nullopt : std::optional(flags.model), subjects, reporter);
  traffic::Traffic experiment(std::move(request), source, std::move(subjects), machine, invocation);
  return measurement.run(experiment);
}

}  // namespace

void add_traffic_command(Command& root) {
  const auto flags = std::make_shared<TrafficFlags>();
  MeasuringFlags& measuring = flags->measuring;
  Command command = root.add_command(
      "traffic", "Time a server on realistic conversations, and find how many users it holds",
      "traffic model.gguf --workload agent --users 1,2,4");
  command.allow("MODEL", flags->model,
                std::string(kModelHelp) + "; a named server with one model needs none");
  command.repeatable("--backend", "B", flags->backends,
                     "llama-server[=COMMAND] (default), ollama[=URL] or openai=URL; NAME:=B labels "
                     "it; repeat it to compare");
  command.option("--workload", "W", flags->workload,
                 std::string(kWorkloadHelp) + " (default chat)");
  command.repeatable("--users", "N,..", flags->users,
                     "Users who each ask again as soon as they are answered (default 1)");
  command.repeatable("--rate", "R,..", flags->rates, "Requests a second, arriving at random");
  command.option("--context", "N", flags->context, kConversationLengthHelp);
  command.option("--max-ttft", "T", flags->max_ttft,
                 "A good reply starts within this, as in 2s; without a load, find the most users");
  command.option("--min-speed", "S", flags->min_speed,
                 "A good reply runs at this many tok/s; likewise");
  command.option("--max-secs", "S", measuring.budget,
                 "Time for each backend (default 90 for each load, or 300 for a search)");
  command.option("-r,--rounds", "N", measuring.rounds, "Rounds (default 1; more to compare)");
  command.flag("--with-plugin", flags->with_plugin, kWithPluginHelp);
  flags->source.declare(command);
  flags->tuning.declare(command);
  command.flag("--compare", flags->gates,
               "Exit 3 if a later backend is confirmed slower than the first");
  measuring.declare_against(command);
  measuring.declare_sampling(command);
  command.on_run([flags](Invocation& invocation) { return run_traffic(*flags, invocation); });
}

}  // namespace dyno
