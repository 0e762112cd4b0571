#pragma once

#include <gmock/gmock.h>

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "base/error.h"
#include "base/os/files.h"
#include "base/random.h"
#include "compute/engine/transformer.h"
#include "compute/kernels/instruction_sets.h"
#include "model/arch/tensor_roles.h"
#include "model/synthetic/synthetic.h"

namespace dyno::test {

using testing::ElementsAre;
using testing::HasSubstr;

class TemporaryFolder {
 public:
  TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const Path& path() const { return path_; }
  Path operator/(const Path& name) const { return path_ / name; }
  Path write(const Path& name, std::string_view content) const;

 private:
  Path path_;
};

// A buffer that is exactly as large as asked, so that the address sanitizer sees any overrun, and
// that is aligned as kernels need.
class Bytes {
 public:
  explicit Bytes(int64_t size, uint8_t fill = 0);
  uint8_t* data() const { return data_.get(); }

 private:
  std::shared_ptr<uint8_t> data_;
};

std::vector<float> random_floats(int64_t count, Random& random, float bound = 1);
std::vector<int> random_tokens(int count, int vocabulary);

// Kernels that multiply in fp16, as on Arm, are this near to the reference.
inline constexpr double kHalfTolerance = 3e-3;

// Returns the norm of the difference over the norm of `expected`, or infinity if there is a NaN.
double relative_error(std::span<const float> actual, std::span<const float> expected);

// Returns the message of the `Kind` that `action` throws, or a sentence that says it threw none.
template <class Kind = Error>
std::string failure_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Kind& failure) {
    return failure.what();
  }
  return "nothing was thrown";
}

// Returns a model of few layers, whose sizes are no multiple of any tile where the formats allow.
SyntheticModel tiny_model(const std::string& architecture, std::string_view mix = "F32");

// Returns both kinds of Qwen3.5, and Gemma 4 dense, with experts, and as an E model.
std::vector<SyntheticModel> tiny_hybrid_models(std::string_view mix = "F32");

void add_floats(GgufWriter& writer, std::string_view name, const std::vector<int64_t>& shape,
                std::vector<float> values);

// Returns the model in `source`, with its matrices stored in these fused tensors.
GgufWriter fused_copy(const SyntheticModel& model, const GgufModel& source,
                      const std::vector<TensorRole>& roles);

// Returns a LoRA adapter with random updates to every matrix, the embedding and routers included,
// apart from those that llama.cpp does not adapt.
GgufWriter describe_adapter(const GgufModel& model, int rank);

struct ForwardSettings {
  int threads = 2;
  TensorType cache_type = TensorType::kF16;
  int batch_tokens = 512;
  Path adapter{};
};

// Returns the logits of every position.
std::vector<float> all_logits(const Path& model, const KernelSet& kernels,
                              std::span<const int> tokens, const ForwardSettings& settings = {});

// Runs each of its tests on every instruction set that this processor has.
class KernelTest : public testing::TestWithParam<const KernelSet*> {
 protected:
  static const KernelSet& kernels() { return *GetParam(); }
  Random random{1};
};

#define DYNO_ON_EVERY_SET(suite)                                                    \
  INSTANTIATE_TEST_SUITE_P(Sets, suite, testing::ValuesIn(available_kernel_sets()), \
                           [](const auto& set) { return std::string(set.param->name); })

}  // namespace dyno::test
