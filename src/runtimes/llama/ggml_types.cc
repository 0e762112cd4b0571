#include <cmath>

#include "base/error.h"
#include "base/text.h"
#include "runtimes/llama/llama_parts.h"

namespace dyno {

ggml_type to_ggml_type(TensorType type) {
  const auto number = static_cast<uint32_t>(type);
  const char* name =
      number < GGML_TYPE_COUNT ? ggml_type_name(static_cast<ggml_type>(number)) : nullptr;
  if (name == nullptr || !equal_ignoring_case(name, type_name(type))) {
    throw Unavailable("this ggml has no {} weights", type_name(type));
  }
  return static_cast<ggml_type>(number);
}

void draw_ggml_weights(TensorType type, int64_t columns, int64_t rows, Random& random,
                       uint8_t* stored) {
  const std::vector<float> values =
      random_values(columns * rows, random, std::sqrt(3 / static_cast<float>(columns)));
  // The smallest quants cannot be made without an importance matrix.
  const std::vector<float> importance(static_cast<size_t>(columns), 1);
  ggml_quantize_chunk(to_ggml_type(type), values.data(), stored, 0, rows, columns,
                      importance.data());
}

void decode_ggml_weights(TensorType type, const uint8_t* stored, std::span<float> values) {
  ggml_get_type_traits(to_ggml_type(type))->to_float(stored, values.data(), std::ssize(values));
}

}  // namespace dyno
