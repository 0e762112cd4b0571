#include "commands/tune/settings/search.h"

#include <algorithm>
#include <cmath>

#include "backends/servers/private_ollama.h"
#include "base/arithmetic.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/predict/predict.h"
#include "commands/tune/settings/recipe.h"
#include "measure/machine_lock.h"
#include "measure/step_status.h"

namespace dyno {
namespace {

constexpr const char* kSearchStage = "search";
constexpr const char* kConfirmationStage = "confirmation";
constexpr const char* kAuditStage = "audit";

constexpr int kGridRounds = 6;
constexpr int kSmallestServedContext = 4096;

std::unique_ptr<Backend> make_searched_backend(const std::string& specification) {
  if (equal_ignoring_case(trim(specification), "ollama")) return make_private_ollama_backend();
  std::unique_ptr<Backend> backend = make_backend(specification, /*named=*/true);
  if (backend->is_server()) {
    throw UsageError(
        "'tune' never changes a running server. Use --backend ollama, which starts a private one, "
        "or llama-bench or llama for llama-server's settings.");
  }
  return backend;
}

std::string interval_text(const Comparison& comparison) {
  if (!comparison.interval) return "";
  return fmt::format(" ({:.2f}-{:.2f}x)", comparison.interval->low, comparison.interval->high);
}

std::string describe_settings(const EngineSettings& settings) {
  std::vector<std::string> parts;
  for (const auto& [key, value] : settings) parts.push_back(fmt::format("{}={}", key, value));
  return parts.empty() ? "the defaults" : join(parts, " ");
}

}  // namespace

std::optional<Comparison> SettingsSearch::Duel::comparison(double threshold) const {
  if (first.speed() == 0 || second.speed() == 0) return std::nullopt;
  std::vector<double> ratios(std::min(first.speeds.size(), second.speeds.size()));
  for (size_t round = 0; round < ratios.size(); ++round) {
    ratios[round] = second.speeds[round] / first.speeds[round];
  }
  Comparison verdict = compare_paired(ratios, threshold, 1);
  // A search takes no --precision.
  verdict.reason = replace_all(verdict.reason, "--precision", "a larger -r");
  return verdict;
}

SettingsSearch::SettingsSearch(SearchRequest request, const ModelSource& source,
                               const Machine& machine)
    : request_(std::move(request)),
      source_(source),
      machine_(machine),
      backend_(make_searched_backend(request_.backend)),
      hang_limit_(source.header(), TensorType::kF16, std::nullopt),
      guard_(machine, request_.options.cooldown_seconds) {}

// That the printed command has, and so that the settings must leave room for.
int SettingsSearch::context() const {
  return round_up(request_.depth + request_.prompt_tokens + request_.generated_tokens,
                  kSmallestServedContext);
}

void SettingsSearch::set_up() {
  const MachineLock lock;
  const Deadline deadline(hang_limit_.start_seconds());
  backend_->prepare(source_, deadline);
  Hardware hardware = hardware_of_this_machine(machine_);
  const int64_t elsewhere_bytes = backend_->memory_elsewhere_bytes(deadline);
  const bool may_have_gpu = elsewhere_bytes > 0 || backend_->kind() != "llama-bench";
  if (!may_have_gpu || backend_->name() == "llama:cpu") hardware.accelerators.clear();
  // Memory that we cannot see, as on RPC workers, cannot be planned for.
  const bool sees_all_memory = elsewhere_bytes == 0 || !hardware.accelerators.empty();
  space_.emplace(SettingsSpace{
      source_.model(), hardware, machine_.placement, request_.thread_counts, request_.prompt_tokens,
      context(), request_.may_change_accuracy, request_.check_memory && sees_all_memory});
  const auto allows = [this](const EngineSettings& settings) { return space_->allows(settings); };
  const std::vector<SettingChoices> choices = space_->choices(*backend_);
  if (settings_grid(choices, allows).empty()) {
    throw Error(
        "{} does not fit this machine's free memory with any settings. 'llm-dyno predict' "
        "shows what it needs; --no-memory-check tries it all the same.",
        source_.name());
  }
  file_ = source_.file();
  if (source_.model().weight_bytes() < free_memory_bytes()) GgufModel(file_).read_through();
  race_.emplace(choices, SettingsRace::Track{
                             [this](const EngineSettings& settings) { return measure(settings); },
                             allows, [this] { return runs_left(); }});
}

double SettingsSearch::seconds_of(const Workload& workload) {
  const int depth = workload.depths.front();
  const auto precedent = precedents_.find(depth);
  const Deadline deadline(hang_limit_.seconds_for(
      workload, precedent == precedents_.end() ? nullptr : &precedent->second));
  const Stopwatch stopwatch;
  const Round round = backend_->run_round(workload, deadline);
  precedents_.try_emplace(depth, Precedent{workload, stopwatch.seconds()});
  device_ = round.device;
  const double speed = round.tokens_per_second.at(0).value_or(0);
  if (!(speed > 0 && std::isfinite(speed))) {
    const bool has_fault = !round.requests.empty() && !round.requests[0].faults.empty();
    throw Error("{}", has_fault ? round.requests[0].faults.back() : "reported no speed");
  }
  return workload.tests().front().tokens / speed;
}

// In goals a second: the prompt, the reply that follows it, or both.
double SettingsSearch::measure(const EngineSettings& settings) {
  on_results_();
  if (!space_.value().allows(settings)) throw Unavailable("the cost model says that it cannot fit");
  show_progress(fmt::format("{}: {}", stage_, describe_settings(settings)));
  Workload prompt{.model = file_,
                  .threads = machine_.placement.default_threads,
                  .depths = {request_.depth},
                  .machine_has_gpu = !machine_.gpus.empty(),
                  .settings = settings};
  Workload reply = prompt;
  prompt.prompt_sizes = {request_.prompt_tokens};
  reply.generation_sizes = {request_.generated_tokens};
  reply.depths = {request_.depth + request_.prompt_tokens};
  double seconds = 0;
  StepStatus step_status;
  double run_seconds = 0;
  const auto run_once = [&] {
    const Stopwatch stopwatch;
    seconds = 0;
    step_status = {};
    step_status.attempt([&] {
      if (request_.prompt_tokens > 0) seconds += seconds_of(prompt);
      if (request_.generated_tokens > 0) seconds += seconds_of(reply);
    });
    run_seconds = stopwatch.seconds();
  };
  guard_.run([&] {
    const Disturbance disturbance = guard_.take(run_once, backend_->workers());
    const char* later_stage = costs_.empty() ? kConfirmationStage : kAuditStage;
    const bool is_searching = costs_.empty() && !confirmation_;
    if (disturbance) disturbances_.emplace(is_searching ? kSearchStage : later_stage, *disturbance);
  });
  spent_seconds_ += run_seconds;
  ++runs_;
  if (!step_status.is_running()) throw Error("{}", step_status.reason);
  return 1 / seconds;
}

Disturbance SettingsSearch::disturbance_of(const std::string& stage) const {
  const auto found = disturbances_.find(stage);
  return found == disturbances_.end() ? std::nullopt : Disturbance(found->second);
}

int SettingsSearch::duel_rounds() const {
  return request_.options.rounds.value_or(default_rounds(1));
}

// The confirmation's runs are set aside, but never more than half the budget.
double SettingsSearch::runs_left() const {
  if (runs_ == 0) return HUGE_VAL;
  const double all = request_.budget_seconds / (spent_seconds_ / runs_);
  return all - std::min(all / 2, 2.0 * duel_rounds()) - runs_;
}

void SettingsSearch::fight(Duel& duel, const std::string& title) {
  for (int round = 0; round < duel_rounds(); ++round) {
    stage_ = fmt::format("{}, round {} of {}", title, round + 1, duel_rounds());
    for (const int turn : {0, 1}) {
      SettingsTrial& trial = (round + turn) % 2 == 0 ? duel.first : duel.second;
      trial.sample(std::bind_front(&SettingsSearch::measure, this));
      if (!trial.failure.empty()) return;
    }
  }
}

// The grid's best is partly its luckiest, so it meets the chosen settings afresh.
void SettingsSearch::audit(const EngineSettings& chosen) {
  std::vector<SettingsTrial> grid;
  for (const EngineSettings& settings :
       settings_grid(space_.value().choices(*backend_),
                     [this](const EngineSettings& one) { return space_.value().allows(one); })) {
    grid.push_back({settings});
  }
  const double before = spent_seconds_;
  for (int round = 0; round < kGridRounds; ++round) {
    stage_ = fmt::format("Full grid, round {} of {}", round + 1, kGridRounds);
    for (SettingsTrial& trial : grid) {
      trial.sample(std::bind_front(&SettingsSearch::measure, this));
    }
    std::reverse(grid.begin(), grid.end());
  }
  costs_.insert({{"grid_seconds", spent_seconds_ - before}, {"grid_size", std::ssize(grid)}});
  const auto best = std::max_element(
      grid.begin(), grid.end(),
      [](const auto& left, const auto& right) { return left.speed() < right.speed(); });
  fight(audit_.emplace(Duel{{best->settings}, {chosen}}), "Against the grid's best");
}

void SettingsSearch::run(const std::function<void()>& on_results) {
  on_results_ = on_results;
  set_up();
  race_.value().run();
  const std::vector<SettingsTrial> step_statuses = race_.value().step_statuses();
  const auto are_working_defaults = [](const SettingsTrial& trial) {
    return trial.settings.empty() && trial.speed() > 0;
  };
  if (!step_statuses.front().settings.empty() &&
      std::any_of(step_statuses.begin(), step_statuses.end(), are_working_defaults)) {
    fight(confirmation_.emplace(Duel{{}, {step_statuses.front().settings}}), "Confirming");
  }
  costs_ = {{"search_seconds", spent_seconds_}, {"search_runs", runs_}};
  if (request_.audit && step_statuses.front().speed() > 0) audit(recommended());
  clear_progress();
}

// After an interrupt, the best so far.
EngineSettings SettingsSearch::recommended() const {
  if (!confirmation_) return race_.value().step_statuses().front().settings;
  const std::optional<Comparison> verdict = confirmation_->comparison(request_.options.threshold);
  if (!confirmation_->second.failure.empty()) return {};
  const bool is_unjudged = !verdict || costs_.empty();
  return is_unjudged || verdict->verdict == Verdict::kFaster ? confirmation_->second.settings
                                                             : EngineSettings{};
}

Result SettingsSearch::result_of(const SettingsTrial& trial, const std::string& label,
                                 const char* stage) const {
  const bool is_latency = request_.goal == Goal::kLatency;
  const SpeedTest test{
      request_.goal == Goal::kPrefill ? SpeedTest::Phase::kPrefill : SpeedTest::Phase::kDecode,
      request_.prompt_tokens + request_.generated_tokens};
  Result result{
      .kind = ResultKind::kTune,
      .backend = backend_->kind(),
      .label = label,
      .device = device_,
      .model = source_.name(),
      .test = is_latency ? TestName::parse(fmt::format("pp{}+tg{}", request_.prompt_tokens,
                                                       request_.generated_tokens))
                         : test,
      .depth = request_.depth,
      .settings = backend_->settings(),
      // Settings that fail are only ruled out.
      .status = trial.speed() > 0 ? Status::kOk : Status::kSkipped,
      .reason = trial.failure.empty() ? "it was interrupted" : trial.failure,
      .unit = is_latency ? Unit::kMilliseconds : Unit::kTokensPerSecond,
      .metrics = {{"stage", std::string(stage)}, {"changes", describe_settings(trial.settings)}}};
  for (const auto& [key, value] : trial.settings) {
    const std::optional<int64_t> number = parse_integer(value);
    result.settings[key] = number ? Property(*number) : Property(value);
  }
  for (const double speed : trial.speeds) {
    result.samples.push_back(is_latency ? 1e3 / speed : test.tokens * speed);
  }
  if (result.status == Status::kOk) result.summarize();
  result.record_load(disturbance_of(stage));
  return result;
}

std::vector<Advice> SettingsSearch::conclusion(
    const std::vector<SettingsTrial>& step_statuses) const {
  if (step_statuses.front().speed() == 0) {
    return {{"no-settings", "", "No settings worked. The reasons are above."}};
  }
  EngineSettings settings = recommended();
  // A winner needs only its confirmation to be clean, but the defaults stand on the whole search.
  if (disturbance_of(kConfirmationStage) ||
      (disturbance_of(kSearchStage) && (settings.empty() || !confirmation_))) {
    return {{"unconfirmed", "",
             "No settings are recommended, since the machine was busy. Search again when it is "
             "idle."}};
  }
  Advice verdict{"defaults-stand", "", "The defaults stand: nothing was clearly better."};
  if (costs_.empty()) {
    verdict = {"unconfirmed", "",
               "The best so far, not confirmed: " + describe_settings(settings) + "."};
  } else if (!settings.empty()) {
    const auto gain =
        confirmation_ ? confirmation_->comparison(request_.options.threshold) : std::nullopt;
    verdict = {"better-settings", "",
               fmt::format("With {}, it {}.", describe_settings(settings),
                           gain ? fmt::format("is {:.2f}x{} as fast as with the defaults",
                                              gain->ratio, interval_text(*gain))
                                : "runs where the defaults fail")};
  }
  if (const int untried = race_.value().untried_changes(); untried > 0) {
    verdict.message +=
        fmt::format(" The budget left {} of the changes untried; raise --budget-secs.", untried);
  }
  if (settings.empty()) return {verdict};
  settings.merge(backend_->fixed_settings());
  const std::optional<int> tried_context =
      space_.value().divides_model(settings) ? std::optional(context()) : std::nullopt;
  std::vector<Advice> advice = backend_->kind() == "ollama"
                                   ? ollama_recipe(source_, settings, tried_context)
                                   : llama_server_recipe(source_, settings, tried_context);
  advice.insert(advice.begin(), verdict);
  return advice;
}

void SettingsSearch::report(Run& run) const {
  const std::vector<SettingsTrial> step_statuses =
      race_ ? race_->step_statuses() : std::vector<SettingsTrial>();
  if (step_statuses.empty()) return;
  std::vector<Result> results;
  std::vector<std::pair<size_t, Comparison>> verdicts;
  const auto add_duel = [&](const std::optional<Duel>& duel, const char* first, const char* second,
                            const char* stage) {
    if (!duel) return;
    if (const auto verdict = duel->comparison(request_.options.threshold)) {
      verdicts.emplace_back(results.size(), *verdict);
    }
    results.insert(results.end(),
                   {result_of(duel->first, first, stage), result_of(duel->second, second, stage)});
  };
  add_duel(confirmation_, "defaults", "best", kConfirmationStage);
  add_duel(audit_, "grid-best", "chosen", kAuditStage);
  for (size_t place = 0; place < step_statuses.size(); ++place) {
    results.push_back(
        result_of(step_statuses[place], fmt::format("trial-{}", place + 1), kSearchStage));
  }
  results.front().metrics.insert(costs_.begin(), costs_.end());
  for (const Warning& warning : disturbance_warnings(guard_.conditions())) {
    results.front().warnings.push_back(warning);
  }
  run.set_results(std::move(results));
  run.comparisons.clear();
  for (const auto& [first, verdict] : verdicts) {
    run.comparisons.push_back(comparing(verdict, run.results[first], run.results[first + 1]));
  }
  run.advice = conclusion(step_statuses);
}

bool SettingsSearch::any_failed(const Run& run) const {
  return std::none_of(run.results.begin(), run.results.end(),
                      [](const Result& result) { return result.value.has_value(); });
}

}  // namespace dyno
