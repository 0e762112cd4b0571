#include "commands/traffic/traffic.h"

#include <algorithm>

#include "commands/traffic/capacity.h"
#include "stats/interleave.h"

namespace dyno::traffic {
namespace {

constexpr int kMinConfirmingRequests = 20;

// Gives the highest load that is within the limits, as are all below it. Its level is 0 if none is.
std::optional<Capacity> capacity_among(const std::map<Load, LoadRecord>& loads) {
  std::optional<Capacity> capacity;
  for (const auto& [load, record] : loads) {
    if (record.pooled.requests < Limits::kMinJudgedRequests) break;
    if (!capacity) capacity = {{load.kind, 0}, /*is_lower_bound=*/true};
    if (!record.pooled.is_within_limits()) {
      capacity->is_lower_bound = load.is_rate() || load.level > capacity->load.level + 1;
      break;
    }
    capacity->load = load;
  }
  return capacity;
}

}  // namespace

Traffic::Traffic(TrafficRequest request, const ModelSource& source,
                 std::vector<BenchSubject> subjects, const Machine& machine, Invocation& invocation)
    : request_(std::move(request)),
      source_(source),
      subjects_(std::move(subjects)),
      records_(subjects_.size()),
      machine_(machine),
      invocation_(invocation),
      guard_(machine, request_.options.cooldown_seconds, invocation),
      trials_(*request_.scenario, source, request_.context, invocation.reporter()) {}

// The phases can be told apart only in requests that ran alone.
void Traffic::record_energy(const Trial& trial, const Figures& figures, const Workers& workers,
                            LoadRecord& record) const {
  const auto add = [&](const char* phase, const PhaseWork& work) {
    const auto power = power_.value().during(work.spans, trial.setup, workers);
    if (power && work.tokens > 0) {
      record.energy[phase].push_back({*power, work.tokens_per_second()});
    }
  };
  add("all", {{trial.log.span}, figures.generated_tokens});
  if (2 * std::ssize(figures.decode.spans) < figures.answered()) return;
  add("prefill", figures.prefill);
  add("decode", figures.decode);
}

// Returns whether the trial was within the limits.
bool Traffic::take_trial(size_t index, const TrialPlan& plan, uint64_t number,
                         const std::string& stage) {
  BenchSubject& subject = subjects_[index];
  BackendRecord& own = records_[index];
  const Workers workers = subject.backend->workers();
  const std::string title = fmt::format("{}: {}, {}", stage, subject.label, plan.load.text());
  Trial trial;
  const Disturbance disturbance = guard_.take(
      [&] { trial = trials_.run(*subject.backend, subject.workload, plan, number, title); },
      workers);
  subject.spent_seconds += trial.seconds;
  Figures figures;
  figures.add(trial.log, request_.limits, own.seconds_per_prompt_token);
  // A server that has answered at a lighter load is merely overloaded.
  if (figures.answered() == 0 && own.loads.empty()) {
    throw Error("all {} requests failed. The last: {}", figures.requests, figures.last_failure);
  }
  LoadRecord& record = own.loads[plan.load];
  record.pooled.add(trial.log, request_.limits, own.seconds_per_prompt_token);
  std::vector<std::optional<double>>& round = record.rounds.emplace_back();
  for (const Measure& measure : measures()) round.push_back(measure.of(figures));
  record.setup = trial.setup;
  if (!record.disturbance) record.disturbance = disturbance;
  record_energy(trial, figures, workers, record);
  on_results_();
  return figures.is_within_limits();
}

void Traffic::add_round_to_series(int round) {
  for (size_t test = 0; test < request_.loads.size() * kComparedMeasures; ++test) {
    const size_t measure = test % kComparedMeasures;
    const auto speed_of = [&](size_t subject) -> std::optional<double> {
      const LoadRecord& record =
          records_[subject].loads.at(request_.loads[test / kComparedMeasures]);
      const double value = record.rounds.at(round)[measure].value_or(0);
      if (value <= 0) return std::nullopt;
      return is_time(measures()[measure].unit) ? 1 / value : value;
    };
    series_.value().add_round(test, [&](size_t subject, std::optional<size_t> baseline) {
      const std::optional<double> own = speed_of(subject);
      const std::optional<double> other = baseline ? speed_of(*baseline) : 1;
      return own && other ? std::optional(*own / *other) : std::nullopt;
    });
  }
}

bool Traffic::wants_round(const RoundBudget& budget) const {
  for (size_t subject = 0; subject < subjects_.size(); ++subject) {
    if (!subjects_[subject].is_running()) continue;
    if (budget.is_in_planned_rounds() && !subjects_[subject].is_out_of_time) return true;
    for (size_t test = 0; test < request_.loads.size() * kComparedMeasures; ++test) {
      if (series_.value().wants_more(subject, test)) return true;
    }
  }
  return false;
}

void Traffic::run_rounds() {
  struct Visit {
    size_t subject;
    size_t load;
  };
  std::vector<Visit> visits;
  for (size_t load = 0; load < request_.loads.size(); ++load) {
    for (size_t subject = 0; subject < subjects_.size(); ++subject) {
      visits.push_back({subject, load});
    }
  }
  // Trials are sized to the default budget, but only the user's own cuts rounds short.
  const std::optional<double> seconds = request_.options.budget_seconds;
  RoundBudget budget(series_.value().planned_rounds(), {seconds, seconds});
  while (wants_round(budget)) {
    const int round = budget.rounds_done();
    guard_.run([&] {
      interleave_round(visits, round, [&](const Visit& visit) {
        subjects_[visit.subject].attempt([&] {
          take_trial(visit.subject, sizer_.value().plan(request_.loads[visit.load]),
                     round * request_.loads.size() + visit.load, round_title(budget));
        });
      });
    });
    add_round_to_series(round);
    double spent = 0;
    for (const BenchSubject& subject : subjects_) {
      if (subject.is_running()) spent = std::max(spent, subject.spent_seconds);
    }
    budget.end_round(spent);
    for (size_t index = 0; index < subjects_.size() && budget.is_spent(spent); ++index) {
      series_.value().cut_short(index);
      if (!std::exchange(subjects_[index].is_out_of_time, true) && budget.is_in_planned_rounds()) {
        subjects_[index].warnings.push_back(budget_warning("the", budget));
      }
    }
  }
  for (BackendRecord& record : records_) {
    if (request_.limits.any()) record.capacity = capacity_among(record.loads);
  }
}

void Traffic::search(size_t index) {
  const TrialSizer& sizer = sizer_.value();
  uint64_t number = 0;
  const auto take = [&](const TrialPlan& plan, const char* stage) {
    bool is_within = false;
    guard_.run([&] { is_within = take_trial(index, plan, number++, stage); });
    return is_within;
  };
  const CapacityFinding found = search_capacity(
      {[&](int users) { return take(sizer.plan(Load::of_users(users)), "Searching"); },
       [&](int users) {
         return take(sizer.plan(Load::of_users(users), kMinConfirmingRequests), "Confirming");
       },
       [&] { return subjects_[index].spent_seconds < budget_seconds(); }},
      kMaxUsers);
  records_[index].capacity = {Load::of_users(found.users), found.is_lower_bound, found.users > 0};
}

void Traffic::run(const std::function<void()>& on_results) {
  on_results_ = on_results;
  set_up();
  if (sizer_ && !request_.searches()) run_rounds();
  for (size_t index = 0; index < subjects_.size() && request_.searches(); ++index) {
    subjects_[index].attempt([&] { search(index); });
  }
  invocation_.reporter().clear_progress();
}

}  // namespace dyno::traffic
