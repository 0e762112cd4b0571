#include "runtime/cpu_provider.h"

#include "engine/cpu/cpu_device.h"
#include "engine/loaded_model.h"
#include "engine/tuning/cpu_target.h"
#include "runtime/cpu_probe.h"

namespace dyno {
namespace {

class CpuSession final : public Session {
 public:
  CpuSession(std::unique_ptr<GgufModel> model, const TuningTarget& target, const Path& profiles,
             const TransformerOptions& options)
      : loaded_(std::move(model), target,
                std::make_unique<Tuner>(target.identity,
                                        TunerOptions{.mode = TuningMode::kCached,
                                                     .folder = profiles,
                                                     .on_warning =
                                                         [this](const std::string& warning) {
                                                           warnings_.push_back(warning);
                                                         }}),
                options) {}

  int vocabulary() const override { return loaded_.transformer().vocabulary(); }
  int position(int sequence) const override { return loaded_.transformer().position(sequence); }
  void rewind(int position, int sequence) override {
    loaded_.transformer().rewind(position, sequence);
  }
  std::span<const float> forward(std::span<const int> tokens, int logit_tokens,
                                 int sequence) override {
    return loaded_.transformer().forward(tokens, logit_tokens, sequence);
  }
  std::span<const float> step(std::span<const int> tokens,
                              std::span<const int> sequences) override {
    return loaded_.transformer().step(tokens, sequences);
  }
  void set_timer(OperationTimer* timer) override { loaded_.device().set_timer(timer); }

  protocol::PlansUsed plans_used() const override {
    protocol::PlansUsed used{.warnings = warnings_};
    for (const auto& entry : loaded_.plans()) {
      ++(entry.second.source == PlanSource::kHeuristic ? used.heuristic : used.measured);
    }
    return used;
  }

  std::vector<int> encode(std::string_view text) override {
    return loaded_.tokenizer().encode(text);
  }
  std::string decode(int token) override { return loaded_.tokenizer().decode(token); }
  bool ends_generation(int token) override { return loaded_.tokenizer().ends_generation(token); }

 private:
  std::vector<std::string> warnings_;
  LoadedModel loaded_;
};

class CpuProvider final : public Provider {
 public:
  explicit CpuProvider(const KernelSet& kernels) : kernels_(kernels) {}

  protocol::Described describe() override {
    return {.device = machine_.cpu_name, .instruction_set = kernels_.name};
  }

  std::unique_ptr<Session> load(const protocol::Load& request, protocol::Loaded& times) override {
    const Stopwatch stopwatch;
    auto model = std::make_unique<GgufModel>(request.model);
    std::optional<LoraAdapter> adapter;
    if (!request.lora.empty()) adapter.emplace(request.lora, *model);
    times.load_ms = stopwatch.milliseconds();
    auto session = std::make_unique<CpuSession>(
        std::move(model), tuning_target(request.threads), request.profiles,
        TransformerOptions{
            .cache = {request.context, parse_cache_type(request.kv_type), request.sequences},
            .adapter = adapter ? &*adapter : nullptr});
    times.upload_ms = stopwatch.milliseconds() - times.load_ms;
    return session;
  }

  std::vector<Result> probe(int64_t most_buffer_bytes) override {
    return probe_cpu(machine_, most_buffer_bytes);
  }

  std::unique_ptr<Device> make_device(int threads) override {
    return make_cpu_device(kernels_, threads, machine_.placement.cpus);
  }

  TuningTarget tuning_target(int threads) override {
    return make_cpu_target(kernels_, machine_, threads);
  }

 private:
  const KernelSet& kernels_;
  Machine machine_ = survey_machine();
};

}  // namespace

std::unique_ptr<Provider> make_cpu_provider(const KernelSet& kernels) {
  return std::make_unique<CpuProvider>(kernels);
}

}  // namespace dyno
