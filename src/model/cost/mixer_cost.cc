#include "model/cost/mixer_cost.h"

#include <algorithm>

#include "base/arithmetic.h"

namespace dyno {
namespace {

// llama.cpp rounds a KV cache up to a multiple of this many positions.
constexpr int64_t kCachePadding = 256;
// llama.cpp keeps one batch of this size beside a sliding window.
constexpr int64_t kCacheBatchTokens = 512;
// A damaged header's KV cache is capped at this, so that a million layers' can still be added up.
constexpr double kMaxLayerCacheBytes = 0x1p42;
// A damaged header's recurrent state is capped for the same reason.
constexpr double kMaxLayerStateBytes = 0x1p40;

// llama.cpp keeps recurrent state as F32.
int64_t recurrent_state_bytes(const RecurrentSpec& recurrent) {
  const double floats = static_cast<double>(recurrent.inner_size) * recurrent.state_size +
                        static_cast<double>(recurrent.history_width) * recurrent.history_tokens;
  return static_cast<int64_t>(std::min(4 * floats, kMaxLayerStateBytes));
}

}  // namespace

MixerCost::MixerCost(const LayerSpec& layer) {
  if (const auto* attention = std::get_if<AttentionSpec>(&layer.mixer)) {
    attention_ = attention->dimensions;
  } else if (const auto* latent = std::get_if<LatentAttentionSpec>(&layer.mixer)) {
    attention_ = latent->dimensions;
    caches_values_ = false;
  } else if (const auto* recurrent = std::get_if<RecurrentSpec>(&layer.mixer)) {
    state_bytes_ = recurrent_state_bytes(*recurrent);
    // A delta net reads its state with the key and with the query, and adds an outer product to it.
    if (recurrent->kind == RecurrentSpec::Kind::kDeltaNet) {
      state_multiply_adds_ = 3.0 * recurrent->inner_size * recurrent->state_size;
    }
  }
  if (layer.parallel_mixer) state_bytes_ += recurrent_state_bytes(*layer.parallel_mixer);
}

double MixerCost::position_bytes(TensorType cache_type) const {
  const double value_bytes = static_cast<double>(stored_bytes(cache_type, 32)) / 32;
  return value_bytes * attention_.kv_heads *
         (attention_.key_size + (caches_values_ ? attention_.value_size : 0));
}

int64_t MixerCost::cache_bytes(TensorType cache_type, int64_t context) const {
  if (!attention_.has_own_cache) return state_bytes_;
  const int64_t kept = attention_.window > 0 && attention_.is_window_known
                           ? std::min(context, attention_.window + kCacheBatchTokens)
                           : context;
  const double bytes =
      position_bytes(cache_type) * static_cast<double>(round_up(kept, kCachePadding));
  return state_bytes_ + static_cast<int64_t>(std::min(bytes, kMaxLayerCacheBytes));
}

double MixerCost::bytes_read(TensorType cache_type, double tokens, double depth) const {
  const double positions = std::min(depth + tokens, window_or_all(depth + tokens) + tokens - 1);
  return positions * position_bytes(cache_type) + static_cast<double>(state_bytes_);
}

double MixerCost::multiply_adds(double tokens, double depth) const {
  const double window = window_or_all(depth + tokens);
  // The first tokens attend to everything before them, and the others to a full window.
  const double growing = std::clamp(window - depth, 0.0, tokens);
  const double pairs = growing * (depth + (growing + 1) / 2) + (tokens - growing) * window;
  return pairs * attention_.heads * (attention_.key_size + attention_.value_size) +
         tokens * state_multiply_adds_;
}

}  // namespace dyno
