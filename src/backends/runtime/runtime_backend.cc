#include "backends/runtime/runtime_backend.h"

#include <algorithm>
#include <cmath>

#include "backends/runtime/llama_runtime.h"
#include "backends/runtime/runtime_catalog.h"
#include "backends/runtime/runtime_identity.h"
#include "base/text.h"
#include "model/arch/engine_support.h"

namespace dyno {
namespace {

class RuntimeBackend final : public Backend {
 public:
  RuntimeBackend(BackendSpec spec, std::optional<Runtime> runtime)
      : Backend(std::move(spec)), runtime_(std::move(runtime)) {}

  Properties settings() const override {
    Properties own = Backend::settings();
    if (const auto& folder = spec().value) own.set(setting_key::kFolder, *folder);
    return own;
  }

  std::optional<Runtime> tuning_runtime() const override {
    return capabilities().is_own_engine ? runtime_ : std::nullopt;
  }

  void prepare(const ModelSource& source, const Deadline& /*deadline*/) override {
    if (!runtime_) runtime_ = find_runtime(spec());
    verify_runtime(runtime_->manifest);
    // The model is checked now, so that no plans are tuned for one that is then refused.
    if (capabilities().is_own_engine) {
      require_engine_tensors(source.model());
    }
  }

  int64_t memory_elsewhere_bytes(const Deadline& deadline) override {
    const auto described = RuntimeProcess(*runtime_, deadline)
                               .ask<protocol::Described>(protocol::Describe{}, deadline);
    int64_t total = 0;
    for (const protocol::GpuInfo& gpu : described.gpus) total += gpu.unified ? 0 : gpu.memory_bytes;
    return total;
  }

  bool takes(const EngineSetting& setting) const override {
    return setting.is_searched() && capabilities().settings == SettingsFamily::kLlamaCpp;
  }

  Round run_round(const Workload& workload, const Deadline& deadline) override {
    RuntimeProcess process(*runtime_, deadline);
    const RuntimeIdentity identity = identify(process, *runtime_, deadline);
    const protocol::Loaded loaded = load(process, workload, deadline);
    Round round;
    round.device = identity.described.device;
    round.location = identity.location();
    round.settings = identity.settings;
    round.loaded = identity.sha256_by_file;
    round.warnings = identity.warnings();
    if (capabilities().is_own_cpu_engine()) {
      round.weight_limit_bytes = loaded.chose_layout ? workload.weight_limit_bytes : kNoWeightLimit;
    }
    round.load_ms = loaded.load_ms;
    round.upload_ms = loaded.upload_ms;
    round.first_forward_ms = loaded.first_forward_ms;
    for (const SpeedTest& test : workload.tests()) {
      const bool is_sliced =
          workload.sample_bandwidth && capabilities().is_own_cpu_engine() && !test.is_prefill();
      const protocol::Measure whole{test.is_prefill(), test.tokens, test.depth, test.parallel};
      const double seconds = is_sliced ? time_in_slices(process, whole, workload, deadline, round)
                                       : time_work(process, whole, deadline, round);
      round.tokens_per_second.emplace_back(1.0 * test.tokens * test.parallel / seconds);
      if (!workload.profile || !capabilities().is_own_engine) continue;
      const protocol::Profile request{test.is_prefill(), test.tokens, test.depth, test.parallel};
      round.seconds_by_operation[round.tokens_per_second.size() - 1] =
          process.ask<protocol::Profiled>(request, deadline).seconds_by_operation;
    }
    if (capabilities().is_own_engine) note_plans(process, deadline, round);
    round.peak_memory_bytes = process.finish(deadline).peak_resident_bytes;
    return round;
  }

  std::vector<std::string> complete(const Workload& workload,
                                    const std::vector<std::string>& prompts, int max_tokens,
                                    const Deadline& deadline) override {
    RuntimeProcess process(*runtime_, deadline);
    load(process, workload, deadline);
    std::vector<std::string> texts;
    for (const std::string& prompt : prompts) {
      std::string& text = texts.emplace_back();
      process.generate(
          {prompt, max_tokens}, [&](const std::string& piece) { text += piece; },
          deadline.allowed_seconds());
    }
    process.finish(deadline);
    return texts;
  }

  protocol::Scored score(const Workload& workload, const protocol::Score& request,
                         const Deadline& deadline) override {
    RuntimeProcess process(*runtime_, deadline);
    load(process, workload, deadline);
    auto scored = process.ask<protocol::Scored>(request, deadline);
    process.finish(deadline);
    return scored;
  }

 private:
  // A runtime answers as soon as the timed work ends, so its warm-up lies before the span.
  static double time_work(RuntimeProcess& process, const protocol::Measure& work,
                          const Deadline& deadline, Round& round) {
    const double seconds = process.ask<protocol::Measured>(work, deadline).seconds;
    round.timed_spans[round.tokens_per_second.size()].push_back(TimeSpan::ending_now(seconds));
    return seconds;
  }

  // Memory bandwidth varies within a second, so it is sampled between slices of the test. Each
  // slice goes on at the position where the last one ended, so together they are the same work.
  static double time_in_slices(RuntimeProcess& process, const protocol::Measure& whole,
                               const Workload& workload, const Deadline& deadline, Round& round) {
    constexpr int kMaxSlices = 8;
    constexpr int kMinSliceTokens = 4;
    constexpr double kPauseSeconds = 0.04;
    const int slices = std::clamp(whole.tokens / kMinSliceTokens, 1, kMaxSlices);
    double seconds = 0;
    double bytes = 0;  // This is what memory could have delivered in that time.
    for (int slice = 0, done = 0; slice < slices; ++slice) {
      const int tokens = (whole.tokens - done) / (slices - slice);
      const protocol::Measure part{false, tokens, whole.depth + done, whole.sequences};
      const double own = time_work(process, part, deadline, round);
      seconds += own;
      bytes += own * workload.sample_bandwidth(kPauseSeconds).value_or(NAN);
      done += tokens;
    }
    if (bytes > 0) round.paired_bandwidths[round.tokens_per_second.size()] = bytes / seconds;
    return seconds;
  }

  static void note_plans(RuntimeProcess& process, const Deadline& deadline, Round& round) {
    const auto plans = process.ask<protocol::PlansUsed>(protocol::CountPlans{}, deadline);
    round.settings.set(setting_key::kTunedPlans, plans.measured);
    round.settings.set(setting_key::kHeuristicPlans, plans.heuristic);
    for (const std::string& warning : plans.warnings) {
      round.warnings.push_back({WarningCode::kTuning, warning});
    }
  }

  static protocol::Loaded load(RuntimeProcess& process, const Workload& workload,
                               const Deadline& deadline) {
    return process.ask<protocol::Loaded>(
        protocol::Load{workload.model.string(), workload.threads,
                       to_lower(type_name(workload.kv_type)), workload.context(),
                       workload.lora.string(), workload.sequences(), workload.profiles.string(),
                       workload.settings.value_or(EngineSettings{}), workload.weight_limit_bytes},
        deadline);
  }

  std::optional<Runtime> runtime_;
};

}  // namespace

Runtime find_runtime(const BackendSpec& spec) {
  const Capabilities capabilities = spec.capabilities();
  if (!capabilities.is_own_engine) {
    return choose_llama_runtime(spec.device, spec.value.value_or(""));
  }
  // With no argument, the cuda runtime would describe every GPU, though it runs on one.
  const bool takes_first_gpu = capabilities.devices == Devices::kOneCudaGpu && spec.device.empty();
  return {choose_runtime(spec.kind), takes_first_gpu ? "first" : spec.device};
}

std::optional<BackendSpec> parse_runtime_spec(std::string_view text) {
  std::optional<BackendSpec> spec = BackendSpec::parse_if_known(text);
  return spec && spec->capabilities().has_runtime ? spec : std::nullopt;
}

std::unique_ptr<Backend> make_runtime_backend(const BackendSpec& spec) {
  return std::make_unique<RuntimeBackend>(spec, std::nullopt);
}

std::unique_ptr<Backend> make_runtime_backend(const Manifest& manifest) {
  return std::make_unique<RuntimeBackend>(BackendSpec{manifest.backend}, manifest);
}

}  // namespace dyno
