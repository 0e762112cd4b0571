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
  RuntimeBackend(RuntimeChoice choice, std::optional<Runtime> runtime)
      : choice_(std::move(choice)), runtime_(std::move(runtime)) {}

  std::string kind() const override { return choice_.kind; }
  std::string name() const override { return choice_.label(); }
  Properties settings() const override {
    return choice_.folder.empty() ? Properties{} : Properties{{"folder", choice_.folder}};
  }

  std::optional<Runtime> tuning_runtime() const override {
    return is_our_engine(kind()) ? runtime_ : std::nullopt;
  }

  void prepare(const ModelSource& source, const Deadline& /*deadline*/) override {
    if (!runtime_) runtime_ = choice_.find();
    verify_runtime(runtime_->manifest);
    // Otherwise plans would be tuned for a model that is then refused.
    if (is_our_engine(kind())) {
      require_engine_family(read_shape(source.model()).architecture);
      require_engine_tensors(source.model(), read_shape(source.model()));
    }
  }

  int64_t memory_elsewhere_bytes(const Deadline& deadline) override {
    const auto described = RuntimeProcess(*runtime_, deadline)
                               .ask<protocol::Described>(protocol::Describe{}, deadline);
    int64_t total = 0;
    for (const protocol::GpuInfo& gpu : described.gpus) total += gpu.unified ? 0 : gpu.memory_bytes;
    return total;
  }

  bool takes(const EngineSetting& /*setting*/) const override { return kind() == "llama"; }

  Round run_round(const Workload& workload, const Deadline& deadline) override {
    RuntimeProcess process(*runtime_, deadline);
    const RuntimeIdentity identity = identify(process, *runtime_, deadline);
    const protocol::Loaded loaded = load(process, workload, deadline);
    Round round;
    round.device = identity.described.device;
    round.on_local_cpu = identity.described.on_cpu;
    round.gpu = identity.only_gpu();
    round.settings = identity.settings;
    round.loaded = identity.sha256_by_file;
    round.warnings = identity.warnings();
    round.load_ms = loaded.load_ms;
    round.upload_ms = loaded.upload_ms;
    round.first_forward_ms = loaded.first_forward_ms;
    for (const SpeedTest& test : workload.tests()) {
      const bool is_sliced = workload.sample_bandwidth && kind() == "cpu" && !test.is_prefill();
      const protocol::Measure whole{test.is_prefill(), test.tokens, test.depth, test.parallel};
      const double seconds = is_sliced ? time_in_slices(process, whole, workload, deadline, round)
                                       : process.ask<protocol::Measured>(whole, deadline).seconds;
      round.tokens_per_second.emplace_back(1.0 * test.tokens * test.parallel / seconds);
      if (!workload.profile || !is_our_engine(kind())) continue;
      const protocol::Profile request{test.is_prefill(), test.tokens, test.depth, test.parallel};
      round.seconds_by_operation[round.tokens_per_second.size() - 1] =
          process.ask<protocol::Profiled>(request, deadline).seconds_by_operation;
    }
    if (is_our_engine(kind())) note_plans(process, deadline, round);
    round.peak_memory_bytes = process.finish(deadline).peak_resident_bytes;
    return round;
  }

  std::vector<std::string> complete(const Workload& workload,
                                    const std::vector<std::string>& prompts, int most_tokens,
                                    const Deadline& deadline) override {
    RuntimeProcess process(*runtime_, deadline);
    load(process, workload, deadline);
    std::vector<std::string> texts;
    for (const std::string& prompt : prompts) {
      std::string& text = texts.emplace_back();
      process.generate(
          {prompt, most_tokens}, [&](const std::string& piece) { text += piece; },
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
  // Bandwidth moves within a second, so it is read between slices of the test. Each slice goes on
  // at the position where the last one ended, so together they are the same work.
  static double time_in_slices(RuntimeProcess& process, const protocol::Measure& whole,
                               const Workload& workload, const Deadline& deadline, Round& round) {
    constexpr int kMostSlices = 8;
    constexpr int kFewestSliceTokens = 4;
    constexpr double kPauseSeconds = 0.04;
    const int slices = std::clamp(whole.tokens / kFewestSliceTokens, 1, kMostSlices);
    double seconds = 0;
    double bytes = 0;  // That memory would have given meanwhile.
    for (int slice = 0, done = 0; slice < slices; ++slice) {
      const int tokens = (whole.tokens - done) / (slices - slice);
      const protocol::Measure part{false, tokens, whole.depth + done, whole.sequences};
      const double own = process.ask<protocol::Measured>(part, deadline).seconds;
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
    for (const std::string& warning : plans.warnings)
      round.warnings.push_back({WarningCode::kTuning, warning});
  }

  static protocol::Loaded load(RuntimeProcess& process, const Workload& workload,
                               const Deadline& deadline) {
    return process.ask<protocol::Loaded>(
        protocol::Load{workload.model.string(), workload.threads,
                       to_lower(type_name(workload.kv_type)), workload.context(),
                       workload.lora.string(), workload.sequences(), workload.profiles.string(),
                       workload.settings.value_or(EngineSettings{})},
        deadline);
  }

  RuntimeChoice choice_;
  std::optional<Runtime> runtime_;
};

}  // namespace

Runtime RuntimeChoice::find() const {
  if (kind == "llama") return choose_llama_runtime(device, folder);
  // With no argument, the cuda runtime would describe every GPU, though it runs on one.
  return {choose_runtime(kind), kind == "cuda" && device.empty() ? "first" : device};
}

std::optional<RuntimeChoice> parse_runtime_choice(std::string_view specification) {
  const std::string_view head = trim(specification.substr(0, specification.find('=')));
  const std::string kind = to_lower(head.substr(0, head.find(':')));
  if (kind == "cpu" && trim(specification).size() == kind.size()) return RuntimeChoice{kind};
  if (kind != "llama" && kind != "cuda") return std::nullopt;
  RuntimeChoice choice{kind, std::string(head.substr(std::min(head.size(), kind.size() + 1)))};
  if (const size_t equals = specification.find('='); equals != std::string_view::npos) {
    if (kind == "cuda") throw UsageError("--backend cuda takes no '='. Name a GPU as in cuda:1.");
    choice.folder = specification.substr(equals + 1);
    if (choice.folder.empty()) {
      throw UsageError("--backend llama= needs llama.cpp's build folder after the '='.");
    }
  }
  return choice;
}

std::unique_ptr<Backend> make_runtime_backend(const RuntimeChoice& choice) {
  return std::make_unique<RuntimeBackend>(choice, std::nullopt);
}

std::unique_ptr<Backend> make_runtime_backend(const Manifest& manifest) {
  return std::make_unique<RuntimeBackend>(RuntimeChoice{manifest.backend}, manifest);
}

}  // namespace dyno
