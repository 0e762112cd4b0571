// The part of Bench that runs before the first round.
#include <algorithm>
#include <cmath>
#include <map>

#include "analysis/memory_check.h"
#include "backends/runtime/runtime_tuning.h"
#include "base/error.h"
#include "base/reporter.h"
#include "base/text.h"
#include "commands/bench/bench.h"
#include "commands/probe/probe.h"
#include "measure/machine_lock.h"
#include "model/cost/plugin_layout.h"

namespace dyno {
namespace {

// If a hung backend would be waited for longer than this, a pilot run first measures its speed.
constexpr double kLongestBlindWaitSeconds = 300;

// The command is that of the backend's kind, whatever its program is called.
LlamaProgram program_of(const Backend& backend) {
  return LlamaProgram(
      split_words(backend.kind() + " " + backend.settings().text(setting_key::kCommand)));
}

}  // namespace

// This holds the machine lock, because another run's model would distort the memory check, and the
// pilot runs would disturb the other run.
void Bench::set_up() {
  const MachineLock::Held held = invocation_.lock().hold();
  power_.emplace(machine_, guard_, invocation_.reporter());
  prepare_backends();
  announce_failures(subjects_, invocation_.reporter());
  series_.emplace(subjects_, request_.thread_counts, request_.options);
  if (std::none_of(subjects_.begin(), subjects_.end(), std::mem_fn(&BenchSubject::is_running))) {
    return;
  }
  if (std::any_of(subjects_.begin(), subjects_.end(), [](const BenchSubject& subject) {
        return subject.source->header() != nullptr;
      })) {
    context_.roofs = obtain_roofs(machine_, context_.warnings, invocation_);
  }
  read_model_files();
  const bool may_wait_long =
      std::any_of(hang_limits_.begin(), hang_limits_.end(), [&](const auto& entry) {
        return entry.second.seconds_for(workload_) > kLongestBlindWaitSeconds;
      });
  const bool sizes_may_shrink =
      budget_seconds_ && !(request_.prompt_sizes && request_.generation_sizes);
  if (sizes_may_shrink) {
    fit_tests_to_budget();
    series_.emplace(subjects_, request_.thread_counts, request_.options);
  } else if (!budget_seconds_ && may_wait_long) {
    run_pilots();
  }
  announce_failures(subjects_, invocation_.reporter());
  if (request_.tunes_at_startup) tune_missing_plans();
  start_bandwidth_sampler();
}

// Settles the layout of our CPU kernels, and returns any reason why the subject does not fit.
std::string Bench::fit_in_memory(BenchSubject& subject, const Deadline& deadline) const {
  const GgufModel& model = subject.source->model();  // If there is no file, this throws the reason.
  const CacheDemand cache{workload_.kv_type, workload_.context(), workload_.sequences()};
  const int64_t free_bytes = free_memory_bytes();
  if (subject.backend->capabilities().is_own_cpu_engine()) {
    const MemoryPlan plan =
        plan_memory(*subject.source, subject.layout.value_or(request_.layout), cache, free_bytes);
    subject.weight_limit_bytes = plan.weight_limit_bytes;
    if (plan.warning) subject.warnings.push_back(*plan.warning);
    if (subject.role != Role::kSavedBaseline) return plan.shortfall;
    // A saved runtime may be from before there were layouts, and then repacks everything.
    return memory_shortfall(model, cache, free_bytes,
                            ModelLayout(model, kNoWeightLimit).grown_bytes());
  }
  int64_t grown_bytes = 0;
  if (subject.backend->uses_plugin()) {
    subject.weight_limit_bytes = weight_limit_of(expected_plugin_layout(
        fitting_plugin_layout(model, cache, free_bytes), program_of(*subject.backend)));
    grown_bytes = ModelLayout(model, subject.weight_limit_bytes).grown_bytes();
  }
  if (!request_.check_memory || memory_shortfall(model, cache, free_bytes, grown_bytes).empty()) {
    return "";
  }
  return memory_shortfall(
      model, cache, free_bytes + subject.backend->memory_elsewhere_bytes(deadline), grown_bytes);
}

void Bench::prepare_backends() {
  for (BenchSubject& subject : subjects_) {
    subject.attempt([&] {
      invocation_.reporter().progress(fmt::format("Checking {}", subject.label));
      const Deadline deadline(hang_limits_.at(subject.source).start_seconds());
      subject.backend->prepare(*subject.source, deadline);
      if (subject.backend->capabilities().has_own_model()) return;
      const std::string shortfall = fit_in_memory(subject, deadline);
      if (request_.check_memory && !shortfall.empty()) throw Error("{}", shortfall);
    });
  }
}

void Bench::read_model_files() {
  std::map<const ModelSource*, Path> files;
  for (const BenchSubject& subject : subjects_) {
    if (!subject.is_running() || subject.backend->capabilities().has_own_model() ||
        files.contains(subject.source)) {
      continue;
    }
    const Path& file = files[subject.source] = subject.source->file();
    // Otherwise only the first backend would have to wait for the disk.
    invocation_.reporter().progress("Reading the model into the file cache");
    if (subject.source->model().weight_bytes() < free_memory_bytes()) {
      GgufModel(file).read_through();
    }
  }
  for (BenchSubject& subject : subjects_) subject.workload.model = files[subject.source];
}

std::vector<Bench::Pilot> Bench::run_pilots() {
  double budget = budget_seconds_.value_or(HUGE_VAL);
  // With --precision, time beyond the default budget buys more rounds instead of longer ones.
  if (request_.options.precision) budget = std::min(budget, kDefaultBenchSeconds);
  std::vector<Pilot> pilots;
  for (size_t index = 0; index < subjects_.size(); ++index) {
    BenchSubject& subject = subjects_[index];
    subject.attempt([&] {
      const Capabilities capabilities = subject.backend->capabilities();
      Pace pace;
      if (capabilities.is_server) pace.min_prompt_tokens = kMinServedPromptTokens;
      pace.runs_profiles = capabilities.is_own_engine;
      for (const int threads : request_.thread_counts) {
        const Workload pilot = pilot_of(subject.workload_at(threads));
        const Round round = run_process(subject, pilot, "Pilot run");
        const double seconds = subject.precedents.at(threads).seconds;
        subject.spent_seconds += seconds;
        pace.add_pilot(pilot, round, seconds);
      }
      pace.round_budget_seconds =
          (budget - subject.spent_seconds) / series_.value().planned_rounds();
      pilots.push_back({index, pace});
    });
  }
  return pilots;
}

void Bench::fit_tests_to_budget() {
  const std::vector<Pilot> pilots = run_pilots();
  // Subjects whose verdict was asked for must run the same tests, and so must plug-in twins and
  // several models. They are placed in one tier by giving them the same pace.
  std::map<std::string, Pace> pace_by_label;
  for (const Pilot& pilot : pilots) pace_by_label[subjects_[pilot.subject].label] = pilot.pace;
  std::vector<Pace> placing;
  for (const Pilot& pilot : pilots) {
    const auto twin = pace_by_label.find(subjects_[pilot.subject].plain_twin);
    const Pace& own = twin == pace_by_label.end() ? pilot.pace : twin->second;
    const bool is_one_tier = request_.options.asks_for_verdict() || has_several_models(subjects_);
    placing.push_back(is_one_tier ? pilots.front().pace : own);
  }
  for (const std::vector<size_t>& tier : speed_tiers(workload_, placing)) {
    std::vector<Pace> paces(tier.size());
    std::transform(tier.begin(), tier.end(), paces.begin(),
                   [&](size_t index) { return pilots[index].pace; });
    const Workload fitted =
        fit_to_budget(workload_, !request_.prompt_sizes, !request_.generation_sizes, paces);
    for (const size_t index : tier) {
      Workload& own = subjects_[pilots[index].subject].workload;
      own.prompt_sizes = fitted.prompt_sizes;
      own.generation_sizes = fitted.generation_sizes;
      own.profile = fitted.profile;
    }
  }
}

// Tuning runs in a process of its own, so that it adds nothing to a round's time or peak memory.
void Bench::tune_missing_plans() {
  for (BenchSubject& subject : subjects_) {
    subject.attempt([&] {
      const std::optional<Runtime> tuner = subject.backend->tuning_runtime();
      for (const int threads : request_.thread_counts) {
        Workload workload = subject.workload_at(threads);
        workload.profiles = subject.profiles.value_or(workload.profiles);
        if (!tuner || workload.profiles.empty()) continue;
        protocol::Tune request = tuning_of(workload, kStartupBudgetSeconds);
        request.for_plugin = subject.backend->uses_plugin();
        tune_at_startup(*tuner, request, invocation_.reporter());
      }
    });
  }
}

void Bench::start_bandwidth_sampler() {
  const std::optional<Roofs>& roofs = context_.roofs.cpu;
  if (!roofs) return;
  const std::vector<SpeedTest> tests = workload_.tests();
  bool is_needed = false;
  int64_t most_bytes = 0;
  for (const BenchSubject& subject : subjects_) {
    const GgufModel* model = subject.source->header();
    if (model == nullptr) continue;
    const CostModel cost(*model, workload_.kv_type);
    is_needed |= std::any_of(tests.begin(), tests.end(), [&](const SpeedTest& test) {
      return may_be_bandwidth_bound(test, cost, *roofs);
    });
    const bool repacks =
        subject.backend->capabilities().is_own_cpu_engine() || subject.backend->uses_plugin();
    const int64_t grown_bytes =
        repacks ? ModelLayout(*model, subject.weight_limit_bytes).grown_bytes() : 0;
    most_bytes =
        std::max(most_bytes, model->weight_bytes() + grown_bytes +
                                 workload_.sequences() * cost.cache_bytes(workload_.context()));
  }
  if (!is_needed) return;
  bandwidth_.emplace(machine_, *roofs, most_bytes);
  // This fills the sampler's buffer now, instead of in the middle of a test.
  bandwidth_->sample(0);
}

}  // namespace dyno
