// Benchmarks an attention step without RoPE: the new tokens' keys and values are stored in the KV
// cache, and then attended to.
#include <cmath>

#include "base/arithmetic.h"
#include "base/os/page_buffer.h"
#include "base/os/system.h"
#include "compute/engine/cases/device_case.h"

namespace dyno {
namespace {

// Queries this large spread the scores, so that the softmax is far from uniform.
constexpr float kQueryBound = 4;
// A plan's threshold only matters across several context lengths, so a trial starts at an eighth of
// the cache and doubles up to all of it.
constexpr int kShortestTrialShare = 8;

// The device and the reference may round a borderline cached value in opposite directions. Arm also
// weighs the values of an F16 cache in fp16.
double cache_tolerance(TensorType type) {
  if (is_quantized(type)) return 2e-2;
  return type == TensorType::kF16 && architecture_name() == "aarch64" ? 3e-3 : 2e-3;
}

// Only the blocks that the step can see are filled. Sequence s holds the same keys and values as
// the first, but from row s on, and the sequences' pages are interleaved and in reverse order.
class AttentionCase final : public DeviceCase {
 public:
  explicit AttentionCase(const CaseSetting& setting)
      : shape_(setting.shape),
        device_(*setting.device),
        is_trial_(setting.is_trial),
        is_paged_(shape_.kind == KernelCase::Kind::kPagedDecode),
        sequences_(is_paged_ ? shape_.tokens : 1),
        tokens_each_(shape_.tokens / sequences_),
        query_width_(int64_t{shape_.heads} * shape_.head_size),
        output_width_(int64_t{shape_.heads} * shape_.value_head_size()),
        key_width_(int64_t{shape_.kv_heads} * shape_.head_size),
        first_stored_(is_paged_ ? (shape_.positions - shape_.seen_positions()) /
                                      kCacheBlockPositions * kCacheBlockPositions
                                : 0),
        stored_(shape_.positions - first_stored_) {
    Random random(1);
    queries_ = random_values(shape_.tokens * query_width_, random, kQueryBound);
    keys_ = random_values((stored_ + sequences_) * key_width_, random);
    values_ = random_values((stored_ + sequences_) * key_width_, random);
    step_ = {.queries = copy_to(device_, queries_),
             .keys = copy_to(device_, keys_),
             .values = copy_to(device_, values_),
             .outputs = device_.allocate(shape_.tokens * output_width_),
             .heads = shape_.heads,
             .scale = 1 / std::sqrt(static_cast<float>(shape_.head_size)),
             .window = shape_.window};
    lay_out_pages();
    const int positions = sequences_ * round_up(stored_, kCacheBlockPositions);
    const int rows_each = is_latent() ? 1 : 2;
    for (int64_t copy =
             setting.copies(rows_each * stored_bytes(shape_.type, positions * key_width_));
         copy > 0; --copy) {
      caches_.push_back(device_.create_cache({shape_.kv_heads, shape_.head_size,
                                              is_paged_ ? positions : shape_.positions, shape_.type,
                                              shape_.value_size}));
      store_history(*caches_.back());
    }
  }

  void run() override {
    for (int share = is_trial_ ? kShortestTrialShare : 1; share >= 1; share /= 2) {
      const int earlier = std::max(0, stored_ / share - tokens_each_);
      for (SequenceRun& run : runs_) run.first_position = first_stored_ + earlier;
      AttentionStep step = step_;
      step.keys += earlier * key_width_;
      step.values += earlier * key_width_;
      step.sequences = runs_;
      device_.attend(step, *caches_[calls_++ % caches_.size()], plan);
    }
  }

  int64_t distinct_calls() const override { return std::ssize(caches_); }

  void restart() override { clear(device_, step_.outputs, shape_.tokens * output_width_); }

  void check(const CaseAllowances& allowances) override {
    if (expected_.empty()) compute_expected();
    for (const auto& [offset, expected] : expected_) {
      require_agreement(copy_from(device_, step_.outputs + offset, std::ssize(expected)), expected,
                        allowances.tolerance(cache_tolerance(shape_.type), shape_.type));
    }
  }

 private:
  bool is_latent() const { return shape_.value_size > 0; }

  void lay_out_pages() {
    const int blocks = divide_up(shape_.positions, kCacheBlockPositions);
    pages_.resize(static_cast<size_t>(sequences_));
    for (int sequence = 0; sequence < sequences_; ++sequence) {
      for (int block = 0; block < blocks; ++block) {
        pages_[sequence].push_back((blocks - 1 - block) * sequences_ + sequence);
      }
      runs_.push_back({tokens_each_, 0, is_paged_ ? pages_[sequence].data() : nullptr});
    }
  }

  // A step without queries only stores. The tokens under test are left out, so that the timed step
  // must store them itself; otherwise a wrong store would pass.
  void store_history(Cache& cache) {
    for (int sequence = 0; sequence < sequences_ && stored_ > tokens_each_; ++sequence) {
      const SequenceRun history[] = {
          {stored_ - tokens_each_, first_stored_, runs_[sequence].pages}};
      device_.attend({.keys = step_.keys + sequence * key_width_,
                      .values = step_.values + sequence * key_width_,
                      .sequences = history},
                     cache, nullptr);
    }
  }

  void compute_expected() {
    const AttentionKernels* of_type = kReferenceKernels.attention(shape_.type);
    const AttentionKernels& reference = *(is_latent() ? of_type->latent : of_type);
    const int value_size = shape_.value_head_size();
    const int size = shape_.head_size;
    const int group = shape_.heads / shape_.kv_heads;
    const PageBuffer cache(divide_up(stored_ + sequences_, kCacheBlockPositions) *
                           reference.block_bytes(size));
    const PageBuffer scratch(reference.scratch_bytes(group, size));
    // A trial has little time, so it checks only the first and the last KV head.
    const int head_step = is_trial_ ? std::max(1, shape_.kv_heads - 1) : 1;
    for (int64_t kv_head = 0; kv_head < shape_.kv_heads; kv_head += head_step) {
      for (int row = 0; row < stored_ + sequences_; ++row) {
        const int64_t offset = row * key_width_ + kv_head * size;
        reference.store(&keys_[offset], &values_[offset], size, row, cache.bytes());
      }
      for (const int token : tokens_to_check(shape_.tokens)) {
        const int64_t offset = token * query_width_ + kv_head * group * size;
        std::vector<float>& expected = expected_[offset / size * value_size];
        expected.resize(static_cast<size_t>(group) * value_size);
        // Each later token, or later sequence, has its own key one row further on.
        const int own_row = stored_ - tokens_each_ + token;
        reference.attend({&queries_[offset], expected.data(), 0, 0, 1, group, size, own_row,
                          cache.bytes(), 0, own_row + 1, step_.scale, nullptr, scratch.bytes(),
                          nullptr, shape_.seen_positions(), nullptr, shape_.value_size});
      }
    }
  }

  KernelCase shape_;
  Device& device_;
  bool is_trial_;
  bool is_paged_;
  int sequences_;
  int tokens_each_;
  int64_t query_width_;
  int64_t output_width_;
  int64_t key_width_;
  int first_stored_;
  int stored_;  // This many positions are stored for each sequence.
  std::vector<float> queries_;
  std::vector<float> keys_;
  std::vector<float> values_;
  std::vector<std::vector<int>> pages_;
  std::vector<SequenceRun> runs_;
  std::vector<Cache*> caches_;
  AttentionStep step_;
  std::map<int64_t, std::vector<float>> expected_;  // The key is an offset into the outputs.
  size_t calls_ = 0;
};

}  // namespace

std::unique_ptr<DeviceCase> make_attention_case(const CaseSetting& setting) {
  return std::make_unique<AttentionCase>(setting);
}

}  // namespace dyno
