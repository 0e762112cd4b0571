#pragma once

#include <fmt/format.h>

#include "model/arch/header_key.h"
#include "model/arch/tensor_list.h"

// DeepSeek-V4 and GLM-5.3 have several residual streams, which are mixed around each half of a
// layer.
namespace dyno::families {

inline constexpr int kResidualStreams = 4;

inline void add_hyper_connection_keys(HeaderKeys& keys) {
  keys.insert(keys.end(), {{"hyper_connection.count", kResidualStreams},
                           {"hyper_connection.sinkhorn_iterations", 20},
                           {"hyper_connection.epsilon", 1e-6F}});
}

inline void add_hyper_connections(int64_t hidden, TensorList& list) {
  // Each stream has a weight for reading it, one for writing to it, and one for every stream.
  constexpr int kMixWeights = (2 + kResidualStreams) * kResidualStreams;
  for (const std::string_view half : {"attn", "ffn"}) {
    list.add_own_floats(fmt::format("hc_{}_fn.weight", half),
                        {kResidualStreams * hidden, kMixWeights});
    list.add_own_floats(fmt::format("hc_{}_base.weight", half), {kMixWeights});
    list.add_own_floats(fmt::format("hc_{}_scale.weight", half), {3});
  }
}

}  // namespace dyno::families
