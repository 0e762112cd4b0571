// The part of Traffic that runs before the first trial.
#include <algorithm>
#include <cmath>

#include "analysis/memory_check.h"
#include "backends/runtime/runtime_tuning.h"
#include "base/arithmetic.h"
#include "commands/traffic/traffic.h"

namespace dyno::traffic {
namespace {

constexpr double kDefaultSecondsPerLoad = 90;
constexpr double kDefaultSearchSeconds = 300;
// A search is planned as this many trials.
constexpr int kSearchTrials = 8;
// When the number of users is not known beforehand, conversations are sized for this many.
constexpr int kAssumedUsers = 4;
// All the rounds of one load have at least this many requests between them.
constexpr int kMinRequestsPerLoad = 6;

}  // namespace

double Traffic::budget_seconds() const {
  return request_.options.budget_seconds.value_or(
      request_.searches() ? kDefaultSearchSeconds
                          : kDefaultSecondsPerLoad * static_cast<double>(request_.loads.size()));
}

void Traffic::require_memory(BenchSubject& subject, const CacheDemand& cache) const {
  if (!request_.check_memory || subject.backend->capabilities().has_own_model()) return;
  const int64_t elsewhere_bytes =
      subject.backend->memory_elsewhere_bytes(Deadline(allowed_start_seconds(std::nullopt)));
  const std::string shortfall =
      memory_shortfall(source_.model(), cache, free_memory_bytes() + elsewhere_bytes);
  if (!shortfall.empty()) throw Error("{}", shortfall);
}

void Traffic::prepare(BenchSubject& subject) {
  Backend& backend = *subject.backend;
  invocation_.reporter().progress(fmt::format("Checking {}", subject.label));
  const Deadline deadline(allowed_start_seconds(std::nullopt));
  backend.prepare(source_, deadline);
  subject.workload = {.threads = machine_.placement.default_threads,
                      .machine_has_gpu = !machine_.gpus.empty(),
                      .profiles = request_.profiles};
  if (backend.capabilities().has_own_model()) return;
  require_memory(subject, {});
  subject.workload.model = source_.file();
  const std::optional<Runtime> tuner = backend.tuning_runtime();
  if (!tuner || !request_.tunes_at_startup) return;
  Workload passes = subject.workload;
  passes.prompt_sizes = {512};
  passes.generation_sizes = {1};
  protocol::Tune tuning = tuning_of(passes, kStartupBudgetSeconds);
  tuning.for_plugin = true;
  tune_at_startup(*tuner, tuning, invocation_.reporter());
}

TrialSizer::Demand Traffic::demand_on(const std::vector<Pilot>& pilots) const {
  const bool is_open_ended = request_.searches() || request_.loads.back().is_rate();
  const int most_users = is_open_ended ? kMaxUsers : request_.loads.back().users();
  TrialSizer::Demand demand{.users = is_open_ended ? kAssumedUsers : most_users,
                            .context = request_.context};
  for (const Pilot& pilot : pilots) {
    const auto& [context, slots, kind] = pilot.room;
    if (kind != ServerRoom::Context::kShared || !context) continue;
    demand.fair_context = std::min(demand.fair_context.value_or(INT32_MAX),
                                   *context / std::min(most_users, slots.value_or(1)));
  }
  return demand;
}

// One backend alone runs one long round, since that allows the longest conversations.
void Traffic::start_series(bool has_later_turns) {
  std::vector<Baselines> baselines;
  int running = 0;
  for (const BenchSubject& subject : subjects_) {
    baselines.push_back(subject.baselines);
    running += subject.is_running() ? 1 : 0;
  }
  RoundOptions options = request_.options;
  if (running == 1 && !options.precision) options.rounds = options.rounds.value_or(1);
  const auto is_running = [this, has_later_turns](size_t subject, size_t test) {
    const Measure& measure = measures()[test % kComparedMeasures];
    // At a rate, the throughput is that of the arrivals, whichever server answers them.
    const bool is_offered = measure.test == FixedTest::kThroughput && request_.loads[0].is_rate();
    return subjects_[subject].is_running() && !is_offered &&
           (has_later_turns || measure.values != &Figures::later_ttft_ms);
  };
  series_.emplace(SeriesTable::Subjects{baselines, is_running},
                  request_.loads.size() * kComparedMeasures, options);
}

// All backends get the same conversations, so the slowest and the smallest decide their size.
void Traffic::size_trials(const std::vector<Pilot>& pilots) {
  Pilot worst = pilots.front();
  for (const Pilot& pilot : pilots) worst = worse_of(worst, pilot);
  const TrialSizer::Demand demand = demand_on(pilots);
  int trials = kSearchTrials;
  int min_requests = Limits::kMinJudgedRequests;
  if (!request_.searches()) {
    start_series(TrialSizer(*request_.scenario, worst, demand, {HUGE_VAL}).has_later_turns());
    const int rounds = series_.value().planned_rounds();
    trials = rounds * static_cast<int>(request_.loads.size());
    min_requests =
        divide_up(request_.limits.any() ? Limits::kMinJudgedRequests : kMinRequestsPerLoad, rounds);
  }
  const double share = budget_seconds() / trials;
  // The default budget yields to a length that the user asked for.
  const bool is_unbounded = request_.context && !request_.options.budget_seconds;
  sizer_.emplace(*request_.scenario, worst, demand,
                 TrialBudget{std::max(share - worst.startup_seconds, share / 2),
                             is_unbounded ? HUGE_VAL : budget_seconds(),
                             request_.context && !request_.limits.any() ? 1 : min_requests});
}

void Traffic::set_up() {
  const MachineLock::Held held = invocation_.lock().hold();
  power_.emplace(machine_, guard_, invocation_.reporter());
  for (BenchSubject& subject : subjects_) subject.attempt([&] { prepare(subject); });
  announce_failures(subjects_, invocation_.reporter());
  std::vector<Pilot> pilots;
  for (size_t index = 0; index < subjects_.size(); ++index) {
    BenchSubject& subject = subjects_[index];
    subject.attempt([&] {
      invocation_.reporter().progress(fmt::format("Pilot run: {}", subject.label));
      const Pilot pilot = trials_.pilot(*subject.backend, subject.workload);
      // This throws if the server's context is too short, which must not stop the others.
      const TrialSizer alone(*request_.scenario, pilot, demand_on({pilot}), {HUGE_VAL});
      records_[index].room = pilot.room;
      records_[index].seconds_per_prompt_token = pilot.seconds_per_prompt_token;
      pilots.push_back(pilot);
    });
    announce_failures(subjects_, invocation_.reporter());
  }
  if (pilots.empty()) return;
  size_trials(pilots);
  for (size_t index = 0; index < subjects_.size(); ++index) {
    const int sequences = std::min(demand_on({}).users, records_[index].room.slots.value_or(1));
    subjects_[index].attempt([&] {
      require_memory(subjects_[index],
                     {TensorType::kF16, sizer_.value().size().context, sequences});
    });
  }
}

}  // namespace dyno::traffic
