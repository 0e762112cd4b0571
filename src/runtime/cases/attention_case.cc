// An attention step without RoPE: the new tokens' keys and values are stored, then attended to.
#include <cmath>

#include "runtime/cases/device_case.h"

namespace dyno {
namespace {

constexpr float kQueryBound = 4;  // Spreads the scores, so that the softmax is far from flat.

class AttentionCase final : public DeviceCase {
 public:
  explicit AttentionCase(const CaseSetting& setting)
      : shape_(setting.shape),
        device_(setting.device),
        query_width_(int64_t{shape_.heads} * shape_.head_size),
        key_width_(int64_t{shape_.kv_heads} * shape_.head_size),
        first_position_(shape_.positions - shape_.tokens) {
    Random random(1);
    queries_ = random_values(shape_.tokens * query_width_, random, kQueryBound);
    keys_ = random_values(shape_.positions * key_width_, random);
    values_ = random_values(shape_.positions * key_width_, random);
    const AttentionStep history = history_on(device_);
    const int64_t copies = setting.copies(2 * stored_bytes(shape_.type, std::ssize(keys_)));
    for (int64_t copy = 0; copy < copies; ++copy) {
      caches_.push_back(new_cache(device_));
      // A prefill must fill its own cache, or a wrong store would pass.
      if (first_position_ > 0) device_.attend(first(history, first_position_), *caches_.back());
    }
    step_ = step_on(device_, history, 0, shape_.tokens);
  }

  void run() override { device_.attend(step_, *caches_[calls_++ % caches_.size()]); }

  void check(Device& reference) override {
    const AttentionStep history = history_on(reference);
    Cache& cache = *new_cache(reference);
    reference.attend(history, cache);
    for (const int token : tokens_to_check(shape_.tokens)) {
      const AttentionStep step = step_on(reference, history, token, 1);
      reference.attend(step, cache);
      // The two may round a cached value that lies on a border to different sides.
      require_agreement(copy_from(device_, step_.outputs + token * query_width_, query_width_),
                        copy_from(reference, step.outputs, query_width_),
                        is_quantized(shape_.type) ? 1e-2 : 2e-3);
    }
  }

 private:
  static AttentionStep first(AttentionStep history, int positions) {
    history.tokens = positions;
    return history;
  }

  Cache* new_cache(Device& device) const {
    return device.create_cache({shape_.kv_heads, shape_.head_size, shape_.positions, shape_.type});
  }

  // The step that only stores every position.
  AttentionStep history_on(Device& device) const {
    return {.keys = copy_to(device, keys_),
            .values = copy_to(device, values_),
            .tokens = shape_.positions};
  }

  AttentionStep step_on(Device& device, const AttentionStep& history, int token, int tokens) const {
    const int position = first_position_ + token;
    return {.queries = copy_to(
                device, std::span(queries_).subspan(token * query_width_, tokens * query_width_)),
            .keys = history.keys + position * key_width_,
            .values = history.values + position * key_width_,
            .outputs = device.allocate(tokens * query_width_),
            .tokens = tokens,
            .heads = shape_.heads,
            .first_position = position,
            .scale = 1 / std::sqrt(static_cast<float>(shape_.head_size))};
  }

  KernelCase shape_;
  Device& device_;
  int64_t query_width_;
  int64_t key_width_;
  int first_position_;
  std::vector<float> queries_;
  std::vector<float> keys_;
  std::vector<float> values_;
  std::vector<Cache*> caches_;
  AttentionStep step_;
  size_t calls_ = 0;
};

}  // namespace

std::unique_ptr<DeviceCase> make_attention_case(const CaseSetting& setting) {
  return std::make_unique<AttentionCase>(setting);
}

}  // namespace dyno
