#include "compute/engine/layers/embedding_table.h"

#include <numeric>
#include <utility>

#include "model/quant/quantize.h"

namespace dyno {
namespace {

void add_embedding_update(const LowRankUpdate& update, int64_t token, std::span<float> row) {
  const float* lora_a = &update.lora_a[token * update.rank];
  const float* lora_b = update.lora_b.data();
  for (float& value : row) {
    value += update.scale * std::inner_product(lora_a, lora_a + update.rank, lora_b, 0.0F);
    lora_b += update.rank;
  }
}

}  // namespace

EmbeddingTable::EmbeddingTable(const Tensor& table, std::optional<LowRankUpdate> update,
                               float scale)
    : table_(table),
      update_(std::move(update)),
      scale_(scale),
      stored_row_(static_cast<size_t>(stored_bytes(table.type, table.shape[0]))) {}

void EmbeddingTable::look_up(std::span<const int> tokens, Device& device, float* target) {
  const auto width = static_cast<size_t>(table_.shape[0]);
  rows_.resize(tokens.size() * width);
  for (size_t index = 0; index < tokens.size(); ++index) {
    table_.file->copy(table_.offset + tokens[index] * std::ssize(stored_row_), stored_row_);
    const std::span<float> row = std::span(rows_).subspan(index * width, width);
    dequantize(table_.type, stored_row_.data(), row);
    if (update_) add_embedding_update(*update_, tokens[index], row);
    for (float& value : row) value *= scale_;
  }
  device.write(rows_, target);
}

}  // namespace dyno
