// Benchmarks a gated delta net's whole step, from the convolution to the gated norm. Every sequence
// goes on from the same random state, with inputs of its own.
#include <algorithm>
#include <cmath>
#include <vector>

#include "compute/engine/cases/device_case.h"

namespace dyno {
namespace {

constexpr double kDeltaNetTolerance = 1e-4;
constexpr float kDeltaNetEpsilon = 1e-6F;
// A head's memory then lasts from ten to a hundred tokens, so that the state matters to the answer.
constexpr float kSlowestDecayRate = -0.01F;
constexpr float kFastestDecayRate = -0.1F;

class DeltaNetCase final : public DeviceCase {
 public:
  explicit DeltaNetCase(const CaseSetting& setting)
      : shape_{setting.shape.kv_heads,  setting.shape.heads,
               setting.shape.head_size, setting.shape.value_head_size(),
               setting.shape.taps,      setting.shape.has_channel_decay},
        device_(*setting.device),
        tokens_(setting.shape.tokens),
        rows_(int64_t{tokens_} * setting.shape.sequences),
        convolution_(random_values(shape_.taps * shape_.channels(), random_)),
        decay_biases_(random_values(shape_.decay_width(), random_)),
        norm_weights_(random_values(shape_.value_size, random_)),
        inputs_(random_values(rows_ * shape_.channels(), random_, 2)),
        decay_inputs_(random_values(rows_ * shape_.decay_width(), random_, 2)),
        strength_inputs_(random_values(rows_ * shape_.value_heads, random_, 2)),
        gates_(random_values(rows_ * shape_.value_width(), random_, 2)),
        first_state_(random_values(shape_.state_floats(), random_, 0.1F)) {
    for (const float value : random_values(shape_.value_heads, random_)) {
      decay_rates_.push_back(std::lerp(kSlowestDecayRate, kFastestDecayRate, std::abs(value)));
    }
    step_ = {.shape = shape_,
             .weights = {copy_to(device_, convolution_),
                         copy_to(device_, decay_biases_),
                         copy_to(device_, decay_rates_),
                         {copy_to(device_, norm_weights_), kDeltaNetEpsilon},
                         kDeltaNetEpsilon},
             .inputs = {copy_to(device_, inputs_), shape_.channels()},
             .decay_inputs = {copy_to(device_, decay_inputs_), shape_.decay_width()},
             .strength_inputs = {copy_to(device_, strength_inputs_), shape_.value_heads},
             .gates = {copy_to(device_, gates_), shape_.value_width()},
             .outputs = {device_.allocate(std::ssize(gates_)), shape_.value_width()}};
    const int sequences = setting.shape.sequences;
    copies_.resize(static_cast<size_t>(setting.copies(4 * sequences * shape_.state_floats())));
    for (std::vector<RecurrentRun>& runs : copies_) {
      for (int sequence = 0; sequence < sequences; ++sequence) {
        runs.push_back({tokens_, copy_to(device_, first_state_)});
      }
    }
  }

  void run() override {
    step_.sequences = copies_[calls_++ % copies_.size()];
    device_.delta_net(step_, plan);
  }

  int64_t distinct_calls() const override { return std::ssize(copies_); }

  void restart() override {
    clear(device_, step_.outputs.values, std::ssize(gates_));
    for (const RecurrentRun& run : copies_[calls_ % copies_.size()]) {
      device_.write(first_state_, run.state);
    }
  }

  // Checks the first head of the first sequence, one in the middle, and the last of the last.
  void check(const CaseAllowances& allowances) override {
    if (expected_.empty()) {
      const int heads = shape_.value_heads;
      const int64_t sequences = rows_ / tokens_;
      expected_ = {reference_head(0, 0), reference_head(sequences / 2, heads / 2),
                   reference_head(sequences - 1, heads - 1)};
    }
    const double tolerance = allowances.tolerance(kDeltaNetTolerance);
    const int64_t size = shape_.value_size;
    for (const auto& [sequence, head, outputs, state] : expected_) {
      std::vector<float> actual(outputs.size());
      for (int64_t token = 0; token < tokens_; ++token) {
        device_.read(step_.outputs[sequence * tokens_ + token] + head * size,
                     std::span(actual).subspan(token * size, size));
      }
      require_agreement(actual, outputs, tolerance);
      const float* own_state = step_.sequences[sequence].state + head * std::ssize(state);
      require_agreement(copy_from(device_, own_state, std::ssize(state)), state, tolerance);
    }
  }

 private:
  struct CheckedHead {
    int64_t sequence;
    int64_t head;
    std::vector<float> outputs;
    std::vector<float> state;
  };

  // Returns `size` channels of the tokens from `row` on, after the convolution.
  std::vector<float> reference_convolution(int64_t row, int64_t channel, int size) const {
    const int64_t channels = shape_.channels();
    std::vector<float> history(first_state_.begin() + shape_.matrix_floats(), first_state_.end());
    history.resize(history.size() + channels);  // A convolution of one tap has none.
    std::vector<float> outputs(static_cast<size_t>(tokens_) * size);
    kReferenceKernels.recurrent.convolve({{&inputs_[row * channels + channel], channels},
                                          {outputs.data(), size},
                                          {&convolution_[channel], channels},
                                          {&history[channel], channels},
                                          tokens_,
                                          size,
                                          shape_.taps});
    return outputs;
  }

  CheckedHead reference_head(int64_t sequence, int64_t head) const {
    const RecurrentKernels& reference = kReferenceKernels.recurrent;
    const int key_size = shape_.key_size;
    const int size = shape_.value_size;
    const int decays = shape_.decays_per_head();
    const int64_t row = sequence * tokens_;
    const int64_t channel = head % shape_.key_heads * key_size;
    std::vector<float> queries = reference_convolution(row, channel, key_size);
    std::vector<float> keys = reference_convolution(row, shape_.key_width() + channel, key_size);
    const std::vector<float> values =
        reference_convolution(row, 2 * shape_.key_width() + head * size, size);
    std::vector<float> log_decays(static_cast<size_t>(tokens_) * decays);
    std::vector<float> strengths;
    for (int64_t token = 0; token < tokens_; ++token) {
      reference.l2_norm(&queries[token * key_size], key_size, kDeltaNetEpsilon);
      reference.l2_norm(&keys[token * key_size], key_size, kDeltaNetEpsilon);
      const int64_t slot = (row + token) * shape_.value_heads + head;
      reference.log_decays(&decay_inputs_[slot * decays], &decay_biases_[head * decays],
                           decay_rates_[head], decays, &log_decays[token * decays]);
      strengths.push_back(cpu::sigmoid_of(strength_inputs_[slot]));
    }
    const auto state =
        std::span(first_state_).subspan(head * size * key_size, size_t{1} * size * key_size);
    CheckedHead checked{sequence, head, values, {state.begin(), state.end()}};
    std::vector<uint8_t> scratch(static_cast<size_t>(reference.delta_scratch_bytes(key_size)));
    reference.delta_rule({.queries = {queries.data(), key_size},
                          .keys = {keys.data(), key_size},
                          .values = {values.data(), size},
                          .log_decays = {log_decays.data(), decays},
                          .strengths = {strengths.data(), 1},
                          .outputs = {checked.outputs.data(), size},
                          .state = checked.state.data(),
                          .tokens = tokens_,
                          .key_size = key_size,
                          .value_size = size,
                          .has_channel_decay = shape_.has_channel_decay,
                          .scale = 1 / std::sqrt(static_cast<float>(key_size)),
                          .chunk_tokens = 0,
                          .scratch = scratch.data()});
    for (int64_t token = 0; token < tokens_; ++token) {
      float* output = &checked.outputs[token * size];
      reference.gated_norm(output, norm_weights_.data(),
                           &gates_[(row + token) * shape_.value_width() + head * size], size,
                           kDeltaNetEpsilon, output);
    }
    return checked;
  }

  DeltaNetShape shape_;
  Device& device_;
  int tokens_;  // Each sequence has this many.
  int64_t rows_;
  Random random_{1};
  std::vector<float> convolution_;
  std::vector<float> decay_biases_;
  std::vector<float> decay_rates_;
  std::vector<float> norm_weights_;
  std::vector<float> inputs_;
  std::vector<float> decay_inputs_;
  std::vector<float> strength_inputs_;
  std::vector<float> gates_;
  std::vector<float> first_state_;
  DeltaNetStep step_;
  std::vector<std::vector<RecurrentRun>> copies_;  // [copy][sequence]
  std::vector<CheckedHead> expected_;
  size_t calls_ = 0;
};

}  // namespace

std::unique_ptr<DeviceCase> make_delta_net_case(const CaseSetting& setting) {
  return std::make_unique<DeltaNetCase>(setting);
}

}  // namespace dyno
