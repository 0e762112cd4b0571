// An attention step without RoPE: the new tokens' keys and values are stored, then attended to.
#include <cmath>

#include "base/arithmetic.h"
#include "base/page_buffer.h"
#include "runtime/cases/device_case.h"

namespace dyno {
namespace {

constexpr float kQueryBound = 4;  // Spreads the scores, so that the softmax is far from flat.

class AttentionCase final : public DeviceCase {
 public:
  explicit AttentionCase(const CaseSetting& setting)
      : shape_(setting.shape),
        device_(*setting.device),
        query_width_(int64_t{shape_.heads} * shape_.head_size),
        key_width_(int64_t{shape_.kv_heads} * shape_.head_size),
        first_position_(shape_.positions - shape_.tokens) {
    Random random(1);
    queries_ = random_values(shape_.tokens * query_width_, random, kQueryBound);
    keys_ = random_values(shape_.positions * key_width_, random);
    values_ = random_values(shape_.positions * key_width_, random);
    // Without queries it only stores. A prefill must fill its own cache, or a wrong store would
    // pass.
    const AttentionStep history{.keys = copy_to(device_, keys_),
                                .values = copy_to(device_, values_),
                                .tokens = first_position_};
    const int64_t padded_values = round_up(shape_.positions, kCacheBlockPositions) * key_width_;
    for (int64_t copy = setting.copies(2 * stored_bytes(shape_.type, padded_values)); copy > 0;
         --copy) {
      caches_.push_back(
          device_.create_cache({shape_.kv_heads, shape_.head_size, shape_.positions, shape_.type}));
      if (first_position_ > 0) device_.attend(history, *caches_.back());
    }
    step_ = {.queries = copy_to(device_, queries_),
             .keys = history.keys + first_position_ * key_width_,
             .values = history.values + first_position_ * key_width_,
             .outputs = device_.allocate(shape_.tokens * query_width_),
             .tokens = shape_.tokens,
             .heads = shape_.heads,
             .first_position = first_position_,
             .scale = 1 / std::sqrt(static_cast<float>(shape_.head_size))};
  }

  void run() override { device_.attend(step_, *caches_[calls_++ % caches_.size()]); }

  int64_t distinct_calls() const override { return std::ssize(caches_); }

  void check(const CaseAllowances& allowances) override {
    const AttentionKernels& reference = *kReferenceKernels.attention(shape_.type);
    const int size = shape_.head_size;
    const int group = shape_.heads / shape_.kv_heads;
    const PageBuffer cache(divide_up(shape_.positions, kCacheBlockPositions) *
                           reference.block_bytes(size));
    const PageBuffer scratch(reference.scratch_bytes(group, size));
    std::vector<float> expected(static_cast<size_t>(group) * size);
    for (int64_t kv_head = 0; kv_head < shape_.kv_heads; ++kv_head) {
      for (int position = 0; position < shape_.positions; ++position) {
        const int64_t offset = position * key_width_ + kv_head * size;
        reference.store(&keys_[offset], &values_[offset], size, position, cache.bytes());
      }
      for (const int token : tokens_to_check(shape_.tokens)) {
        const int64_t offset = token * query_width_ + kv_head * group * size;
        reference.attend({&queries_[offset], expected.data(), 0, 0, 1, group, size,
                          first_position_ + token, cache.bytes(), 0, shape_.positions, step_.scale,
                          nullptr, scratch.bytes()});
        // The two may round a cached value that lies on a border to different sides.
        require_agreement(copy_from(device_, step_.outputs + offset, std::ssize(expected)),
                          expected, allowances.tolerance(is_quantized(shape_.type) ? 1e-2 : 2e-3));
      }
    }
  }

 private:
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
