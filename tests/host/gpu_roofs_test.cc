#include <cstdlib>

#include "analysis/roofline.h"
#include "base/os/environment.h"
#include "hardware/apple.h"
#include "hardware/gpu_ratings.h"
#include "support/support.h"

namespace dyno::test {
namespace {

Roofs roofs_of_probed(const std::string& name, bool has_matrix_units) {
  std::vector<Result> results;
  for (const auto& [test, value] : {std::pair{FixedTest::kBandwidth, 200.0},
                                    {FixedTest::kFp32, 1},
                                    {FixedTest::kFp16, 2},
                                    {FixedTest::kInt8, 4}}) {
    Result& result = results.emplace_back();
    result.label = "gpu0";
    result.device = name;
    result.test = test;
    result.unit =
        test == FixedTest::kBandwidth ? Unit::kGigabytesPerSecond : Unit::kTeraOpsPerSecond;
    result.settings.set(setting_key::kMatrixUnits, has_matrix_units);
    result.samples = {value};
    result.summarize();
  }
  return machine_roofs(results, 0).of(/*on_cpu=*/false, kOnlyGpu).value();
}

TEST(GpuRoofsTest, MeasuredArithmeticIsARoofOnlyWhereNoEngineCanPassIt) {
  const Roofs plain = roofs_of_probed("Card", false);
  EXPECT_EQ(std::tuple(plain.bytes, plain.float_operations, plain.integer_operations),
            std::tuple(200e9, 2e12, 4e12));
  EXPECT_FALSE(plain.has_rated_floats || plain.has_rated_integers);
  EXPECT_FALSE(roofs_of_probed("Card", true).knows_arithmetic());
  EXPECT_FALSE(roofs_of_probed("Apple M5 Max 40-core", true).knows_arithmetic());

  const Roofs known = roofs_of_probed("NVIDIA GeForce RTX 4090", true);
  EXPECT_EQ(known.integer_operations, 1e12 * find_rated_gpu("RTX 4090")->int8);
  EXPECT_TRUE(known.has_rated_integers);
  EXPECT_FALSE(known.has_rated_bandwidth);
}

TEST(GpuRoofsTest, ExpertsOnTheCpuCountOnlyAsFarAsTheyAreRead) {
  const TemporaryFolder folder;
  describe_synthetic(tiny_model("gpt-oss")).write(folder / "model.gguf");
  const CostModel cost(GgufModel(folder / "model.gguf"), TensorType::kF16);
  ByOperation<Work> parts = cost.forward_parts(1, 0);
  const double experts = parts.of(Operation::kGateAndUp).bytes + parts.of(Operation::kDown).bytes;
  EXPECT_NEAR(cost.offloaded_read_share(-1, 99, 0), 1 - experts / total_of(parts).bytes, 0.02);
  EXPECT_EQ(cost.offloaded_read_share(99, 0, 0), 1);
  EXPECT_EQ(cost.offloaded_read_share(0, 0, 0), 0);
  EXPECT_EQ(split_roofs({50, 1, 2}, {200, 3, 4}, 0.5).bytes, 80);
}

TEST(GpuRoofsTest, ACpuWithFp16ArithmeticHasARoofForIt) {
  const Work work = multiply_add(TensorType::kF16, 1, 400);
  const Bound bound = roofline(
      work, 2,
      {.bytes = 10, .float_operations = 100, .integer_operations = 400, .half_operations = 200});
  EXPECT_EQ(std::pair(bound.min_seconds, bound.roof), std::pair(4.0, FixedTest::kFp16));
}

TEST(AppleTest, ReadsGpuCoresAndLowPowerModeFromTheSystemsPrograms) {
  const TemporaryFolder folder;
  const std::string path = environment_variable("PATH");
  setenv("PATH", (folder.path().string() + ":" + path).c_str(), 1);
  const auto install = [&](const char* name, const std::string& output) {
    std::filesystem::permissions(folder.write(name, "#!/bin/sh\ncat <<END\n" + output + "\nEND\n"),
                                 std::filesystem::perms::owner_all);
  };
  install("ioreg",
          "    {\n      \"model\" = \"Apple M4 Max\"\n      \"gpu-core-count\" = 40\n    }");
  EXPECT_EQ(rated_gigabytes_per_second(apple_gpu_name("Apple M4 Max")), 546);
  install("ioreg", "");
  EXPECT_EQ(apple_gpu_name("Apple M4 Max"), "Apple M4 Max");
  for (const auto& [line, is_low] : {std::pair{" lowpowermode         1", true},
                                     {" lowpowermode         0", false},
                                     {" powermode            1", true},
                                     {" powermode            2", false}}) {
    install("pmset", std::string("Currently in use:\n standby              1\n") + line);
    EXPECT_EQ(is_in_low_power_mode(), is_low) << line;
  }
  setenv("PATH", path.c_str(), 1);
}

}  // namespace
}  // namespace dyno::test
