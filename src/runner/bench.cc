#include "runner/bench.h"

#include <algorithm>
#include <cmath>

#include "analysis/memory_check.h"
#include "base/error.h"
#include "base/progress.h"
#include "base/units.h"
#include "runner/machine_lock.h"
#include "runner/probe.h"
#include "runner/sizing.h"

namespace dyno {
namespace {

constexpr int kDefaultRounds = 6;  // The fewest that give a 95% interval.
constexpr double kDefaultBudgetSeconds = 20;

// A process that is slower than all of this is taken to hang.
constexpr double kStartSeconds = 5;
constexpr double kUnbudgetedStartSeconds = 60;
constexpr double kSlowestLoadBytesPerSecond = 50e6;
constexpr double kSlowestOperationsPerSecond = 0.25e9;

}  // namespace

Bench::Bench(const BenchRequest& request, const ModelSource& source, const Machine& machine,
             std::vector<Contender> contenders)
    : request_(request),
      source_(source),
      machine_(machine),
      contenders_(std::move(contenders)),
      workload_{
          .kv_type = request.kv_type,
          .prompt_sizes = request.prompt_sizes.value_or(std::vector{kFullPromptTokens}),
          .generation_sizes = request.generation_sizes.value_or(std::vector{kFullGeneratedTokens}),
          .depths = request.depths},
      rounds_(request.rounds.value_or(kDefaultRounds)),
      context_{source.name(), source.model(), std::nullopt, {}} {
  if (workload_.tests().empty()) throw UsageError("-p 0 and -n 0 leave nothing to measure.");
  read_shape(source.model());  // Refuses a GGUF file that is no model, before anything starts.
  if (request_.thread_counts.empty()) request_.thread_counts = {machine.placement.default_threads};
  const bool work_is_given = request.prompt_sizes || request.generation_sizes || request.rounds ||
                             request.depths != std::vector{0};
  if (!work_is_given && !request.budget_seconds) request_.budget_seconds = kDefaultBudgetSeconds;
}

Workload Bench::workload_at(int threads) const {
  Workload workload = workload_;
  workload.threads = threads;
  return workload;
}

bool Bench::any_running() const {
  return std::any_of(contenders_.begin(), contenders_.end(), std::mem_fn(&Contender::is_running));
}

bool Bench::any_failed() const {
  return std::any_of(contenders_.begin(), contenders_.end(),
                     std::mem_fn(&Contender::counts_as_failure));
}

double Bench::allowed_seconds(const Workload& workload) const {
  const double loading =
      static_cast<double>(source_.model().weight_bytes()) / kSlowestLoadBytesPerSecond;
  if (request_.budget_seconds)
    return std::ceil(kStartSeconds + loading + 2 * *request_.budget_seconds);
  const CostModel cost(source_.model(), workload.kv_type);
  Work work;
  for (const SpeedTest& test : workload.tests()) {
    work += cost.forward(test.depth + 2 * test.tokens, 0);
    if (!test.is_prefill()) work += cost.decode_step(test.tokens, test.depth) * test.tokens;
  }
  return std::ceil(kUnbudgetedStartSeconds + loading +
                   (work.float_operations + work.integer_operations) / kSlowestOperationsPerSecond);
}

void Bench::prepare_backends() {
  const std::string shortfall = request_.check_memory
                                    ? memory_shortfall(source_.model(), workload_.kv_type,
                                                       workload_.context(), free_memory_bytes())
                                    : "";
  for (Contender& contender : contenders_) {
    contender.attempt([&] {
      show_progress(fmt::format("Checking {}", contender.label));
      const Deadline deadline(request_.budget_seconds ? kStartSeconds + *request_.budget_seconds
                                                      : kUnbudgetedStartSeconds);
      contender.backend->prepare(deadline);
      if (!shortfall.empty() && contender.backend->keeps_model_in_host_memory(deadline)) {
        throw Error("{}", shortfall);
      }
    });
  }
}

void Bench::find_roofs() {
  try {
    context_.roofs = roofs_from_probe(
        obtain_fingerprint(machine_, /*force=*/false).fingerprint.results, machine_.cache_bytes);
  } catch (const Error& failure) {
    context_.warnings.push_back(
        {"no-ceiling",
         fmt::format("there is no ceiling, because the probe failed: {}", failure.what())});
  }
}

Round Bench::run_process(Contender& contender, const Workload& workload, const std::string& stage) {
  show_progress(fmt::format("{}: {}", stage, contender.label));
  const Stopwatch stopwatch;
  Round round = contender.backend->run_round(workload, Deadline(allowed_seconds(workload)));
  contender.spent_seconds += stopwatch.seconds();
  for (const double speed : round.tokens_per_second) {
    if (!(speed > 0 && std::isfinite(speed))) throw Error("reported a speed of {} tok/s", speed);
  }
  return round;
}

void Bench::size_tests() {
  if (!request_.budget_seconds || (request_.prompt_sizes && request_.generation_sizes)) return;
  const MachineLock lock;
  std::vector<Pace> paces;
  for (Contender& contender : contenders_) {
    contender.attempt([&] {
      Pace pace;
      for (const int threads : request_.thread_counts) {
        const Workload pilot = pilot_of(workload_at(threads));
        const double spent_before = contender.spent_seconds;
        const Round round = run_process(contender, pilot, "Sizing the tests");
        pace.add_pilot(pilot, round, contender.spent_seconds - spent_before);
      }
      pace.round_budget_seconds = (*request_.budget_seconds - contender.spent_seconds) / rounds_;
      paces.push_back(pace);
    });
  }
  workload_ = fit_to_budget(workload_, !request_.prompt_sizes, !request_.generation_sizes, paces);
}

// All backends stop together, so that they have the same rounds.
bool Bench::budget_is_spent() const {
  return std::any_of(contenders_.begin(), contenders_.end(), [&](const Contender& contender) {
    return contender.is_running() &&
           contender.spent_seconds >= request_.budget_seconds.value_or(HUGE_VAL);
  });
}

void Bench::run(const std::function<void()>& on_results) {
  prepare_backends();
  if (any_running()) {
    workload_.model = source_.file();
    find_roofs();
    // Otherwise the first backend alone would pay for the disk.
    show_progress("Reading the model into the file cache");
    if (source_.model().weight_bytes() < free_memory_bytes())
      GgufModel(workload_.model).read_through();
    size_tests();
  }
  std::vector<std::pair<Contender*, int>> order;
  for (const int threads : request_.thread_counts) {
    for (Contender& contender : contenders_) order.emplace_back(&contender, threads);
  }
  for (int round = 0; round < rounds_ && any_running(); ++round) {
    if (round > 0 && budget_is_spent()) {
      context_.warnings.push_back(
          {"budget-spent",
           fmt::format(
               "the budget of {} s ran out after {} of {} rounds. Raise --max-secs for the rest.",
               *request_.budget_seconds, round, rounds_)});
      break;
    }
    const MachineLock lock;
    const std::string stage = fmt::format("Round {} of {}", round + 1, rounds_);
    for (const auto& turn : order) {
      Contender& contender = *turn.first;
      contender.attempt([&] {
        Round samples = run_process(contender, workload_at(turn.second), stage);
        contender.rounds_by_threads[turn.second].push_back(std::move(samples));
      });
      on_results();
    }
    // A B, B A, A B: a drift in the machine's speed then falls on all alike.
    std::reverse(order.begin(), order.end());
  }
  clear_progress();
}

std::vector<Result> Bench::results() const {
  std::vector<Result> all;
  for (const int threads : request_.thread_counts) {
    ResultContext context = context_;
    if (threads > machine_.placement.most_threads) {
      context.warnings.push_back(
          {"too-many-threads",
           fmt::format("{} threads take turns on the {} CPUs that this process may use. Lower -t.",
                       threads, machine_.placement.most_threads)});
    }
    for (const Contender& contender : contenders_) {
      const std::vector<Result> own = results_of(contender, workload_at(threads), context);
      all.insert(all.end(), own.begin(), own.end());
    }
  }
  return all;
}

}  // namespace dyno
