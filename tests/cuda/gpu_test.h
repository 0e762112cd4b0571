#pragma once

#include "compute/engine/cuda/cuda_device.h"
#include "support/support.h"

namespace dyno::test {

// These tests run on the first GPU, whether it is real or emulated.
class GpuTest : public testing::Test {
 protected:
  // Runs a kernel case with one plan, or the heuristic, and checks it against the reference.
  void expect_right(const std::string& name, const Request& request = {}, const Plan& plan = {}) {
    const KernelCase shape = parse_kernel_case(name);
    const auto device = cuda::make_cuda_device(gpu, 1);
    CaseAllowances allowances = cuda::allowances_of(gpu);
    allowances.min_rotation_bytes = 0;
    const auto prepared = make_device_case({shape, device.get(), 0, allowances});
    prepared->plan = device->compile(request, plan);
    ASSERT_EQ(prepared->plan == nullptr, plan.name.empty()) << describe(plan);
    prepared->run();
    EXPECT_EQ(failure_of([&] { prepared->check(allowances); }), "nothing was thrown")
        << name << " " << describe(plan);
  }

  // Makes a model quick to emulate. Rows of K-quants must keep their whole blocks.
  static SyntheticModel narrowed(SyntheticModel model, bool has_k_quants = false) {
    model.shape.vocabulary = kVocabulary;
    if (!has_k_quants) model.shape.hidden = 96;
    if (model.shape.experts == 0) model.shape.feed_forward = 96;
    return model;
  }

  Path written(const GgufWriter& writer, const std::string& name = "model") {
    Path path = folder / (name + ".gguf");
    writer.write(path);
    return path;
  }

  Path small_model(const std::string& architecture, std::string_view mix = "F32") {
    return written(describe_synthetic(narrowed(tiny_model(architecture, mix), mix == "Q4_K_M"),
                                      /*with_vocabulary=*/false),
                   architecture);
  }

  static constexpr int kVocabulary = 37;
  cuda::GpuFacts gpu = cuda::select_gpu("");
  TemporaryFolder folder;
};

}  // namespace dyno::test
