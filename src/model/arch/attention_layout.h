#pragma once

#include <vector>

#include "model/gguf/gguf_model.h"

// What each layer remembers of earlier tokens, as llama.cpp keeps it.
namespace dyno {

struct LayerAttention {
  int heads = 0;  // 0 in a layer that does not attend.
  int kv_heads = 0;
  int key_size = 0;
  int value_size = 0;
  int window = 0;               // 0 when it attends to the whole cache.
  bool is_window_known = true;  // If not, it may keep the whole cache and read only a window.
  bool is_latent = false;       // Values are read from the keys, and take no room.
  bool has_own_cache = true;    // If not, it reads an earlier layer's.
  int64_t state_bytes = 0;      // Of a recurrent layer; it does not grow.

  // What attending to one position reads.
  double position_bytes(TensorType cache_type) const;
  int64_t cache_bytes(TensorType cache_type, int64_t context) const;
};

// One layer in so many attends to the whole cache; 0 where that is not known.
int full_attention_period(std::string_view architecture);

// For any architecture. Layers that only draft tokens are left out.
std::vector<LayerAttention> read_attention_layout(const GgufModel& model);

}  // namespace dyno
