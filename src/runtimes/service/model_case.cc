// This kernel case runs a whole model's prefill or decode, from an empty KV cache.
#include "runtimes/service/model_case.h"

#include <algorithm>

#include "compute/engine/transformer.h"

namespace dyno {
namespace {

// Prefill is checked on the fewest tokens that use the GEMM kernels and not the GEMV ones.
constexpr size_t kCheckedPromptTokens = 9;
// Decode is checked on the fewest tokens in which one attends to an earlier one.
constexpr size_t kCheckedDecodeTokens = 2;
// The tolerance is wide because errors from quantized activations add up over the layers, and can
// change an MoE router's choice. A broken pass is off by 100%.
constexpr double kTolerance = 0.25;

class ModelCase final : public DeviceCase {
 public:
  ModelCase(const KernelCase& shape, Path path, std::unique_ptr<Session> session,
            std::function<std::unique_ptr<Device>()> make_reference)
      : is_prefill_(shape.kind == KernelCase::Kind::kModelPrefill),
        make_reference_(std::move(make_reference)),
        path_(std::move(path)),
        session_(std::move(session)),
        tokens_(static_cast<size_t>(shape.tokens)) {
    Random random(1);
    for (int& token : tokens_) token = static_cast<int>(random.below(session_->vocabulary()));
  }

  void run() override { last_logits(tokens_); }

  void check(const CaseAllowances& /*allowances*/) override {
    const std::span<const int> tokens = std::span(tokens_).first(
        std::min(tokens_.size(), is_prefill_ ? kCheckedPromptTokens : kCheckedDecodeTokens));
    const std::span<const float> actual = last_logits(tokens);
    const GgufModel model(path_);
    const std::unique_ptr<Device> reference = make_reference_();
    Transformer expected(model, *reference, {.cache = {static_cast<int>(tokens.size())}});
    require_agreement(actual, expected.forward(tokens), kTolerance);
  }

 private:
  std::span<const float> last_logits(std::span<const int> tokens) const {
    session_->rewind(0);
    for (; !is_prefill_ && tokens.size() > 1; tokens = tokens.subspan(1)) {
      session_->forward(tokens.first(1), 1);
    }
    return session_->forward(tokens, 1);
  }

  bool is_prefill_;
  std::function<std::unique_ptr<Device>()> make_reference_;
  Path path_;
  std::unique_ptr<Session> session_;
  std::vector<int> tokens_;
};

}  // namespace

std::unique_ptr<DeviceCase> make_model_case(
    const KernelCase& shape, const Path& path, std::unique_ptr<Session> session,
    std::function<std::unique_ptr<Device>()> make_reference) {
  return std::make_unique<ModelCase>(shape, path, std::move(session), std::move(make_reference));
}

}  // namespace dyno
