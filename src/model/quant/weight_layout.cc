#include "model/quant/weight_layout.h"

#include "model/quant/block_formats.h"

namespace dyno {

int64_t repacked_bytes(TensorType type, int64_t weights) {
  int64_t bytes = stored_bytes(type, weights);
  visit_block_format(type, [&]<class Format>(Format) {
    bytes = weights / Format::kLayout.weights * Format::kLayout.repacked_bytes();
  });
  return bytes;
}

bool is_widened(TensorType type) {
  constexpr int64_t kWholeBlocks = 256;
  return is_weight_type(type) &&
         10 * repacked_bytes(type, kWholeBlocks) > 11 * stored_bytes(type, kWholeBlocks);
}

}  // namespace dyno
