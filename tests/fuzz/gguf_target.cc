// A GGUF header, and all that `predict` and `model show` work out from one.
#include <cmath>

#include "fuzz/targets.h"
#include "model/cost/cost.h"
#include "model/synthetic/synthetic.h"

namespace dyno::fuzz {
namespace {

constexpr int64_t kClaimedFileBytes = int64_t{1} << 42;

void read_gguf(std::string_view input) {
  const GgufModel model({{"input", std::string(input), kClaimedFileBytes}});
  for (const Tensor& tensor : model.tensors()) {
    require(
        tensor.offset > 0 && tensor.bytes >= 0 && tensor.offset + tensor.bytes <= kClaimedFileBytes,
        "a tensor lies inside its file");
  }
  for (const auto& [key, value] : model.metadata().values()) {
    if (value.type == ValueType::kArray) continue;
    const size_t count = value.type == ValueType::kString ? model.metadata().texts(key).size()
                                                          : model.metadata().numbers(key).size();
    require(count == static_cast<size_t>(value.count), "an array has the length that it claims");
  }
  require(model.weight_bytes() >= 0 && model.parameters() >= 0, "sizes add up");
  const CostModel cost(model, TensorType::kQ8_0);
  require(cost.cache_bytes(1 << 20) >= cost.cache_bytes(1), "a cache grows with its context");
  for (const Work& work : {cost.forward(512, 4096), cost.decode_step(128, 0)}) {
    for (const double figure : {work.bytes, work.integer_operations, work.float_operations}) {
      require(std::isfinite(figure) && figure >= 0, "work is a number, and not negative");
    }
  }
}

std::vector<std::string> gguf_seeds() {
  const auto describe = [](const char* name) {
    return describe_synthetic(parse_synthetic(name), /*with_vocabulary=*/false);
  };
  GgufWriter hybrid = describe("SmolLM2-135M:Q4_0:layers=2");
  for (const char* key : {"full_attention_interval", "ssm.inner_size", "ssm.state_size",
                          "ssm.conv_kernel", "attention.sliding_window"}) {
    hybrid.set_integer(fmt::format("llama.{}", key), 2, ValueType::kInt64);
  }
  hybrid.set_integers("llama.attention.sliding_window_pattern", std::vector{1, 0});
  hybrid.set_texts("tokenizer.ggml.tokens", std::vector<std::string>{"a", "bc"});
  hybrid.set_integer("general.alignment", 32, ValueType::kUint64);
  return {hybrid.header(), describe("Qwen3-30B-A3B:Q4_K_M:layers=1").header(),
          describe("gpt-oss-20b:layers=2").header()};
}

}  // namespace

const Target kGguf{"gguf", read_gguf, gguf_seeds};

}  // namespace dyno::fuzz
