// These tests compare each weight that we unpack from random bytes with ggml's.
#include <cmath>
#include <cstring>

#include "model/quant/quantize.h"
#include "peer/peer_test.h"

namespace dyno::test {
namespace {

// Random bytes make some scales infinite or NaN. No model has those, so their weights are left out.
void expect_same_weights(TensorType type, const uint8_t* stored, std::span<const float> expected) {
  std::vector<float> ours(expected.size());
  dequantize(type, stored, ours);
  const auto block = static_cast<size_t>(find_traits(type)->block_weights);
  size_t compared = 0;
  for (size_t first = 0; first < expected.size(); first += block) {
    const std::span<const float> theirs = expected.subspan(first, block);
    if (!std::all_of(theirs.begin(), theirs.end(), [](float one) { return std::isfinite(one); })) {
      continue;
    }
    for (size_t index = first; index < first + block; ++index, ++compared) {
      ASSERT_FLOAT_EQ(ours[index], expected[index]) << "weight " << index;
    }
  }
  EXPECT_GT(compared, expected.size() * 9 / 10);
}

class UnpackerTest : public PeerTest, public testing::WithParamInterface<TensorType> {};

// For a type that the installed llama.cpp lacks, tests/data/unpacked has blocks and then the floats
// that ggml 1.0.0 makes of them.
TEST_P(UnpackerTest, AgreesWithGgmlOnAnyBytes) {
  const TensorType type = GetParam();
  if (oracle::has_type(type)) {
    // This many weights use each entry of the largest grid about sixteen times.
    constexpr int64_t kWeights = 1 << 18;
    Random random(1);
    std::vector<uint8_t> stored(static_cast<size_t>(stored_bytes(type, kWeights)));
    for (uint8_t& byte : stored) byte = static_cast<uint8_t>(random.below(256));
    return expect_same_weights(type, stored.data(),
                               oracle::dequantize(type, stored.data(), kWeights));
  }
  constexpr int64_t kStoredWeights = 256;
  const std::string answers =
      read_file(Path(DYNO_TEST_DATA) / "unpacked" / (type_name(type) + ".bin")).value();
  const int64_t block_bytes = stored_bytes(type, kStoredWeights);
  std::vector<float> expected(kStoredWeights);
  ASSERT_EQ(answers.size(), block_bytes + expected.size() * sizeof(float));
  std::memcpy(expected.data(), answers.data() + block_bytes, expected.size() * sizeof(float));
  expect_same_weights(type, reinterpret_cast<const uint8_t*>(answers.data()), expected);
}

std::vector<TensorType> unpacked_types() {
  std::vector<TensorType> types{TensorType::kF8_E4M3};
  for (const TensorType type : kWeightTypes) {
    if (is_gguf_type(type) && is_quantized(type)) types.push_back(type);
  }
  return types;
}

INSTANTIATE_TEST_SUITE_P(Types, UnpackerTest, testing::ValuesIn(unpacked_types()),
                         [](const auto& type) { return type_name(type.param); });

}  // namespace
}  // namespace dyno::test
