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

  // Writes a model that is quick to emulate.
  Path small_model(const std::string& architecture, std::string_view mix = "F32") {
    SyntheticModel model = tiny_model(architecture, mix);
    model.shape.vocabulary = kVocabulary;
    if (mix != "Q4_K_M") model.shape.hidden = 96;
    if (model.shape.experts == 0) model.shape.feed_forward = 96;
    Path path = folder / (architecture + ".gguf");
    describe_synthetic(model, /*with_vocabulary=*/false).write(path);
    return path;
  }

  static constexpr int kVocabulary = 37;
  cuda::GpuFacts gpu = cuda::select_gpu("");
  TemporaryFolder folder;
};

}  // namespace dyno::test
