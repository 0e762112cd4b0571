#include "commands/checkup/checkup.h"

#include <algorithm>

#include "base/os/child_process.h"
#include "base/units.h"
#include "commands/predict/predict.h"
#include "commands/probe/probe.h"
#include "model/library/model_library.h"

namespace dyno {
namespace {

// All backends share this budget. With the probe, the kernels and each backend's last round, a
// checkup then takes under two minutes.
constexpr double kAllBackendsSeconds = 45;
// No single backend gets more than this.
constexpr double kOneBackendSeconds = 20;

// A smaller model may stay in the CPU's caches, and so says little about real ones.
constexpr int64_t kMinModelBytes = 200 * kMebibyte;
// A larger model takes too long to load in every round.
constexpr int64_t kMaxModelBytes = 3 * kGibibyte;
// This model is measured if the machine has no suitable one.
constexpr const char* kStandInModel = "synthetic:Llama-3.2-1B:Q4_K_M";

// There is room on the screen for this many of the catalogue's best models.
constexpr size_t kCheckupModels = 6;

// This is false for an embedding model, an adapter or a damaged file.
bool generates_text(const LibraryModel& model) {
  try {
    const GgufModel header(model.path);
    const ModelShape shape = read_shape(header);
    return shape.vocabulary > 0 &&
           header.metadata().find(shape.architecture + ".pooling_type") == nullptr;
  } catch (const Error&) {
    return false;
  }
}

}  // namespace

std::string checkup_model() {
  std::vector<LibraryModel> library = list_library();
  const int64_t max_bytes = std::min(kMaxModelBytes, free_memory_bytes() / 2);
  std::erase_if(library, [&](const LibraryModel& model) { return model.bytes > max_bytes; });
  // The smallest model above the minimum is best, and after those the largest below it.
  const auto order = [](const LibraryModel& model) {
    return std::pair(model.bytes < kMinModelBytes, std::abs(model.bytes - kMinModelBytes));
  };
  std::stable_sort(library.begin(), library.end(),
                   [&](const auto& left, const auto& right) { return order(left) < order(right); });
  const auto found = std::find_if(library.begin(), library.end(), generates_text);
  if (found == library.end()) return kStandInModel;
  // Ollama's files are named by their checksums, so its models go by their own names.
  return found->source == "ollama" ? found->name : found->path.string();
}

void Checkup::run(const std::function<void()>& on_results) {
  probed_ =
      obtain_fingerprint(machine_, Reprobe::kIfStaleOrFailed, invocation_).fingerprint.results;

  KernelPlan plan = plan_kernels({.quick = true}, invocation_.reporter());
  std::vector<KernelSubject> ours;
  ours.emplace_back("cpu", BackendSpec::own_cpu_engine(), std::nullopt, plan.cases.size());
  kernels_.emplace(
      KernelRequest{.options = {}, .threads = machine_.placement.default_threads, .quick = true},
      std::move(plan), machine_, std::move(ours), invocation_);
  kernels_->run(on_results);

  std::vector<BenchSubject> subjects = make_subjects({}, invocation_.reporter());
  // It is no fault of this machine that llama.cpp is not installed.
  std::erase_if(subjects, [](const BenchSubject& subject) {
    return subject.backend->spec().text() == BackendSpec::installed_llama_bench().text() &&
           !find_program(subject.backend->kind());
  });
  pair_subjects(subjects, {});
  request_.options.budget_seconds =
      std::min(kOneBackendSeconds, kAllBackendsSeconds / static_cast<double>(subjects.size()));
  request_.profile = true;
  bench_.emplace(request_, machine_, on_model(std::move(subjects), source_), invocation_)
      .run(on_results);
  on_results();  // This stores the speeds, so that they calibrate the predictions.
  rank_catalogue();
}

void Checkup::rank_catalogue() {
  const Hardware hardware = hardware_of_this_machine(machine_, invocation_);
  const std::vector<EngineRecord> stored = stored_engine_records(machine_, invocation_);
  std::vector<EngineRecord> engines = choose_engines({}, stored, hardware, invocation_.reporter());
  // On a machine with a GPU, a backend that has run on it is preferred to one that may be missing.
  const auto has_run_on_gpu = [&](const EngineRecord& engine) {
    return !hardware.accelerators.empty() &&
           engine.calibration(hardware.accelerators[0], SpeedTest::Phase::kDecode) != nullptr;
  };
  std::stable_partition(engines.begin(), engines.end(), has_run_on_gpu);
  // A GPU whose memory is not known leaves only the CPU to rank for.
  PredictionTarget target{hardware, {engines.front()}};
  if (!hardware.accelerators.empty() && hardware.accelerators.back().memory_bytes == 0) {
    target.hardware.accelerators.clear();
  }
  prediction_ = predict_models({}, {target}, {}, invocation_.reporter());
  prediction_.assumptions.clear();
  std::vector<RankedModel>& models = prediction_.models;
  if (models.front().meets_need == true) {
    std::erase_if(models, [](const RankedModel& model) { return model.meets_need != true; });
  } else {
    prediction_.rule = "No model is fast enough for chat; the fastest come first";
  }
  if (models.size() > kCheckupModels) models.resize(kCheckupModels);
}

void Checkup::report(Run& run) const {
  Run kernels;
  Run speeds;
  kernels.machine = speeds.machine = run.machine;
  if (kernels_) kernels_->report(kernels);
  if (bench_) bench_->report(speeds);
  std::vector<Result> all = probed_;
  all.insert(all.end(), kernels.results.begin(), kernels.results.end());
  all.insert(all.end(), speeds.results.begin(), speeds.results.end());
  run.prediction = prediction_;
  run.set_results(std::move(all));
  run.machine = kernels.machine;
  run.loaded = speeds.loaded;
  run.advice = speeds.advice;
}

bool Checkup::any_failed(const Run& run) const {
  return !bench_ || bench_->any_failed(run);
}

}  // namespace dyno
