#include "commands/tune/settings/search.h"

#include <algorithm>
#include <cmath>

#include "backends/registry.h"
#include "base/arithmetic.h"
#include "base/reporter.h"
#include "commands/predict/predict.h"
#include "commands/tune/settings/recipe.h"
#include "commands/tune/settings/search_report.h"
#include "measure/machine_lock.h"
#include "stats/interleave.h"

namespace dyno {
namespace {

// An audit measures each combination of the full grid this many times.
constexpr int kGridRounds = 6;
// The context of the recommended command is a multiple of this.
constexpr int kServedContextStep = 4096;

std::unique_ptr<Backend> make_searched_backend(const BackendSpec& spec, Reporter& reporter) {
  std::unique_ptr<Backend> backend = make_tunable_backend(spec, reporter);
  const Capabilities capabilities = spec.capabilities();
  if (capabilities.has_own_model() &&
      (spec.value || capabilities.settings == SettingsFamily::kNone)) {
    throw UsageError(
        "'tune' never changes a running server. Use --backend llama-server or ollama, which "
        "start a private one.");
  }
  return backend;
}

// A search of a server's settings is planned as this many runs: the changes, the race and the
// confirmation.
constexpr int kPlannedServerRuns = 60;

// Gives the context size of the recommended command. The settings must fit at this size.
int served_context(const SearchRequest& request, const TrialRunner& runner) {
  if (const std::optional<traffic::TrialSizer>& sizer = runner.sizer()) {
    return round_up(request.served.users * sizer->size().context, kServedContextStep);
  }
  return round_up(request.depth + request.prompt_tokens + request.generated_tokens,
                  kServedContextStep);
}

}  // namespace

SettingsSearch::SettingsSearch(SearchRequest request, const ModelSource& source,
                               const Machine& machine, Invocation& invocation)
    : request_(std::move(request)),
      source_(source),
      machine_(machine),
      invocation_(invocation),
      backend_(make_searched_backend(request_.backend, invocation.reporter())),
      runner_(request_, *backend_, source, machine, invocation) {}

std::vector<Drafter> SettingsSearch::find_usable_drafters() const {
  const std::optional<std::string>& named = request_.served.draft;
  const std::vector<Speculation> offered = backend_->speculations();
  if (offered.empty() && !named) return {};
  std::vector<Drafter> drafters = find_drafters(source_, named, invocation_.reporter());
  if (named && std::count(offered.begin(), offered.end(), drafters.back().kind) == 0) {
    throw UsageError(
        "--draft cannot be tried: this server does not offer speculation of the kind '{}', or its "
        "command already sets speculation.",
        name_of(drafters.back().kind));
  }
  return drafters;
}

void SettingsSearch::prepare_conversations() {
  SettingsSpace& space = space_.value();
  space.drafters = find_usable_drafters();
  invocation_.reporter().progress("Pilot run");
  try {
    runner_.size_conversations(source_.file(), {}, kPlannedServerRuns);
  } catch (const Error&) {
    // The defaults may put more on a GPU than it holds.
    const std::vector<SettingChoices> choices = space.choices(*backend_);
    if (choices.empty() || !space.splits_model(choices.front().back())) throw;
    runner_.size_conversations(source_.file(), choices.front().back(), kPlannedServerRuns);
  }
  space.users = request_.served.users;
  space.context = served_context(request_, runner_);
  // A conversation's longest prompt is about half of it.
  space.prompt_tokens = runner_.sizer().value().size().context / 2;
}

void SettingsSearch::set_up() {
  const MachineLock::Held held = invocation_.lock().hold();
  const Deadline deadline(runner_.hang_limit().start_seconds());
  backend_->prepare(source_, deadline);
  Hardware hardware = hardware_of_this_machine(machine_, invocation_);
  const int64_t elsewhere_bytes = backend_->memory_elsewhere_bytes(deadline);
  if (!backend_->may_use_gpu()) hardware.accelerators.clear();
  // Memory that we cannot see, as on RPC workers, cannot be planned for.
  const bool sees_all_memory = elsewhere_bytes == 0 || !hardware.accelerators.empty();
  space_.emplace(SettingsSpace{
      source_.model(), hardware, machine_.placement, request_.thread_counts, request_.prompt_tokens,
      std::max(kServedContextStep, served_context(request_, runner_)), request_.may_change_accuracy,
      request_.check_memory && sees_all_memory});
  if (request_.goal == Goal::kTurn) prepare_conversations();
  if (full_grid().empty()) {
    throw Error(
        "{} does not fit this machine's free memory with any settings. 'llm-dyno predict' "
        "shows what it needs; --no-memory-check tries it all the same.",
        source_.name());
  }
  file_ = source_.file();
  // With the file in the page cache, the first run is no slower than the others.
  if (source_.model().weight_bytes() < free_memory_bytes()) GgufModel(file_).read_through();
  race_.emplace(space_.value().choices(*backend_),
                SettingsRace::Calls{[this](const EngineSettings& settings) {
                                      return measure(settings, SearchStage::kSearch, "Searching");
                                    },
                                    [this](const EngineSettings& settings) {
                                      return space_.value().allows(settings);
                                    },
                                    [this] { return runs_left(); }});
}

std::vector<EngineSettings> SettingsSearch::full_grid() const {
  const SettingsSpace& space = space_.value();
  return settings_grid(space.choices(*backend_),
                       [&](const EngineSettings& settings) { return space.allows(settings); });
}

double SettingsSearch::measure(const EngineSettings& settings, SearchStage stage,
                               const std::string& progress) {
  on_results_();
  if (!space_.value().allows(settings)) throw Unavailable("the cost model says that it cannot fit");
  invocation_.reporter().progress(fmt::format("{}: {}", progress, describe_settings(settings)));
  return runner_.measure(file_, settings, stage);
}

int SettingsSearch::duel_rounds() const {
  return request_.options.rounds.value_or(default_rounds(1));
}

// Estimates how many more runs the race has time for. The confirmation's runs are set aside first,
// but never more than half of the budget.
double SettingsSearch::runs_left() const {
  const auto runs = static_cast<double>(runner_.cost().runs);
  if (runs == 0) return HUGE_VAL;
  const double affordable = request_.budget_seconds / (runner_.cost().seconds / runs);
  return affordable - std::min(affordable / 2, 2.0 * duel_rounds()) - runs;
}

void SettingsSearch::run_duel(HeadToHead& match, SearchStage stage, const char* title) {
  const auto sample = [&](SettingsTrial& trial, int pair) {
    return trial.sample([&](const EngineSettings& settings) {
      return measure(settings, stage,
                     fmt::format("{}, round {} of {}", title, pair + 1, duel_rounds()));
    });
  };
  match.duel.run([&](int pair) { return sample(match.baseline, pair); },
                 [&](int pair) { return sample(match.candidate, pair); },
                 [&](int pairs) { return pairs < duel_rounds(); });
}

// The grid's best is partly its luckiest, so it then meets the chosen settings in a fresh duel.
void SettingsSearch::audit(const EngineSettings& chosen) {
  std::vector<SettingsTrial> grid;
  for (const EngineSettings& settings : full_grid()) grid.push_back({settings});
  interleave(
      grid, [](int round) { return round < kGridRounds; },
      [&](SettingsTrial& trial, int round) {
        trial.sample([&](const EngineSettings& settings) {
          return measure(settings, SearchStage::kAudit,
                         fmt::format("Full grid, round {} of {}", round + 1, kGridRounds));
        });
      });
  grid_cost_ = {std::ssize(grid), runner_.cost().seconds - search_cost_.seconds};
  const auto best = std::max_element(
      grid.begin(), grid.end(),
      [](const auto& left, const auto& right) { return left.speed() < right.speed(); });
  run_duel(audit_.emplace(HeadToHead{{best->settings}, {chosen}}), SearchStage::kAudit,
           "Against the grid's best");
}

void SettingsSearch::run(const std::function<void()>& on_results) {
  on_results_ = on_results;
  set_up();
  race_.value().run();
  const std::vector<SettingsTrial> trials = race_.value().ranked_trials();
  const SettingsTrial& winner = trials.front();
  const bool defaults_work = std::any_of(trials.begin(), trials.end(), [](const auto& trial) {
    return trial.settings.empty() && trial.speed() > 0;
  });
  if (defaults_work && !winner.settings.empty()) {
    run_duel(confirmation_.emplace(HeadToHead{{}, {winner.settings}}), SearchStage::kConfirmation,
             "Confirming");
  }
  is_finished_ = true;
  search_cost_ = runner_.cost();
  if (request_.audit && winner.speed() > 0) audit(findings().best_settings());
  invocation_.reporter().clear_progress();
}

SearchFindings SettingsSearch::findings() const {
  std::map<EngineSettings, double> acceptance;
  for (const auto& [settings, figures] : runner_.figures()) {
    if (figures.drafted_tokens > 0) {
      acceptance[settings] = figures.accepted_tokens / figures.drafted_tokens;
    }
  }
  return {.trials = race_.value().ranked_trials(),
          .confirmation = confirmation_,
          .audit = audit_,
          .is_finished = is_finished_,
          .untried_changes = race_.value().untried_changes(),
          .disturbances = runner_.disturbances(),
          .threshold = request_.options.threshold,
          .acceptance = acceptance};
}

std::vector<Advice> SettingsSearch::recipe_for(EngineSettings settings) const {
  settings.merge(backend_->fixed_settings());
  const std::optional<int> tried_context =
      space_.value().splits_model(settings) ? std::optional(space_.value().context) : std::nullopt;
  if (const auto command =
          backend_->serve_command(runner_.workload_with(file_, settings), tried_context)) {
    return {{AdviceCode::kCommand, "", "Serve it with:\n" + *command}};
  }
  return backend_->capabilities().settings == SettingsFamily::kOllama
             ? ollama_recipe(source_, settings, tried_context)
             : llama_server_recipe(source_, settings, tried_context);
}

void SettingsSearch::report(Run& run) const {
  if (!race_ || race_->ranked_trials().empty()) return;
  const SearchFindings found = findings();
  std::vector<Warning> warnings = disturbance_warnings(runner_.conditions());
  const std::optional<traffic::TrialSizer>& sizer = runner_.sizer();
  if (sizer && !sizer->shortening().empty()) {
    warnings.push_back({WarningCode::kShortened, sizer->shortening()});
  }
  report_search(found,
                {request_, source_.name(), runner_.device(), backend_->settings(), warnings,
                 is_finished_ ? std::optional(search_cost_) : std::nullopt, grid_cost_,
                 backend_->workers().kind == Workers::Kind::kRemote},
                run);
  run.advice = {found.conclusion()};
  if (!found.any_worked() || found.is_in_doubt()) return;
  if (const std::optional<Advice> advice = found.on_speculation()) run.advice.push_back(*advice);
  if (found.best_settings().empty()) return;
  for (Advice& step : recipe_for(found.best_settings())) run.advice.push_back(std::move(step));
}

bool SettingsSearch::any_failed(const Run& run) const {
  return std::none_of(run.results.begin(), run.results.end(),
                      [](const Result& result) { return result.value.has_value(); });
}

}  // namespace dyno
