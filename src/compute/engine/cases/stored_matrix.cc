#include "compute/engine/cases/stored_matrix.h"

#include <cmath>
#include <cstring>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "model/quant/quantize.h"
#include "model/synthetic/random_weights.h"

namespace dyno {

double reference_dot(const float* left, const float* right, int64_t count) {
  return std::transform_reduce(left, left + count, right, 0.0);
}

// Copying rows is far faster than generating them, above all for types whose quantizer searches for
// the best codes. The period is prime, so a kernel that is off by whole tiles cannot go unnoticed.
StoredMatrix::StoredMatrix(const CaseSetting& setting, int columns, int rows, int experts,
                           Random& random)
    : layout_(setting.shape.layout),
      memory_(stored_bytes(setting.shape.type, int64_t{columns} * rows * experts)),
      tensor_{.name = "weights",
              .type = setting.shape.type,
              .shape = {columns, rows, experts, 1},
              .bytes = memory_.size(),
              .memory = memory_.bytes()},
      drawn_rows_(
          std::min<int64_t>(is_weight_type(tensor_.type) ? 61 : 13, tensor_.weights() / columns)),
      decoded_(static_cast<size_t>(drawn_rows_ * columns)) {
  const TensorType type = tensor_.type;
  if (is_weight_type(type)) {
    fill_random_weights(type, columns * drawn_rows_, 1 / std::sqrt(static_cast<float>(columns)),
                        random, memory_.bytes());
    dequantize(type, memory_.bytes(), decoded_);
  } else if (setting.allowances.decode_other_type != nullptr) {
    setting.allowances.draw_other_type(type, columns, drawn_rows_, random, memory_.bytes());
    setting.allowances.decode_other_type(type, memory_.bytes(), decoded_);
  } else {
    throw Unavailable("our engine has no kernel for this weight type");
  }
  const int64_t period = stored_bytes(type, columns * drawn_rows_);
  for (int64_t first = period; first < memory_.size(); first += period) {
    std::memcpy(memory_.bytes() + first, memory_.bytes(), std::min(period, memory_.size() - first));
  }
}

std::vector<const Matrix*> StoredMatrix::upload(Device& device, int64_t count,
                                                const LowRankUpdate* update) {
  const int64_t stride = round_up<int64_t>(tensor_.bytes, 64);
  if (layout_ == WeightLayout::kInPlace) in_place_copies_.reserve(count * stride);
  std::vector<const Matrix*> matrices;
  for (int64_t copy = 0; copy < count; ++copy) {
    Tensor tensor = tensor_;
    if (layout_ == WeightLayout::kInPlace) {
      uint8_t* own = in_place_copies_.bytes() + copy * stride;
      std::memcpy(own, memory_.bytes(), tensor_.bytes);
      tensor.memory = own;
    }
    matrices.push_back(device.upload(tensor, update, layout_));
  }
  return matrices;
}

int64_t StoredMatrix::copy_bytes() const {
  if (layout_ == WeightLayout::kInPlace) return tensor_.bytes;
  return tensor_.bytes / tensor_.shape[1] * round_up<int64_t>(tensor_.shape[1], kTileRows);
}

std::vector<float> StoredMatrix::reference_matmul(int64_t first_row, int rows,
                                                  const std::vector<const float*>& inputs) const {
  const int64_t columns = tensor_.shape[0];
  std::vector<float> outputs;
  outputs.reserve(inputs.size() * rows);
  for (const float* input : inputs) {
    for (int row = 0; row < rows; ++row) {
      outputs.push_back(
          row >= drawn_rows_
              ? outputs[outputs.size() - drawn_rows_]
              : static_cast<float>(reference_dot(
                    &decoded_[(first_row + row) % drawn_rows_ * columns], input, columns)));
    }
  }
  return outputs;
}

}  // namespace dyno
