#include "runtime/cpu_provider.h"

#include "engine/cpu/cpu_device.h"
#include "engine/tokenizer/tokenizer.h"
#include "engine/transformer.h"
#include "runtime/cpu_probe.h"

namespace dyno {
namespace {

class CpuSession final : public Session {
 public:
  CpuSession(std::unique_ptr<GgufModel> model, std::unique_ptr<Device> device,
             const TransformerOptions& options)
      : model_(std::move(model)),
        device_(std::move(device)),
        transformer_(*model_, *device_, options) {}

  int vocabulary() const override { return transformer_.vocabulary(); }
  int position() const override { return transformer_.position(); }
  void rewind(int position) override { transformer_.rewind(position); }
  std::span<const float> forward(std::span<const int> tokens, int logit_tokens) override {
    return transformer_.forward(tokens, logit_tokens);
  }
  void set_timer(OperationTimer* timer) override { device_->set_timer(timer); }

  std::vector<int> encode(std::string_view text) override { return tokenizer().encode(text); }
  std::string decode(int token) override { return tokenizer().decode(token); }
  bool ends_generation(int token) override { return tokenizer().ends_generation(token); }

 private:
  // Made when text first comes: a model without a vocabulary can still be timed.
  const Tokenizer& tokenizer() {
    if (!tokenizer_) tokenizer_.emplace(model_->metadata());
    return *tokenizer_;
  }

  std::unique_ptr<GgufModel> model_;
  std::unique_ptr<Device> device_;
  Transformer transformer_;
  std::optional<Tokenizer> tokenizer_;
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
        std::move(model), make_device(request.threads),
        TransformerOptions{.context = request.context,
                           .cache_type = parse_cache_type(request.kv_type),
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

 private:
  const KernelSet& kernels_;
  Machine machine_ = survey_machine();
};

}  // namespace

std::unique_ptr<Provider> make_cpu_provider(const KernelSet& kernels) {
  return std::make_unique<CpuProvider>(kernels);
}

}  // namespace dyno
