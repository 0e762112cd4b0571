// Checks how the engine divides today's models on machines that are far larger than this one. It
// prints the table in docs/figures.md.
#include <numeric>

#include "compute/engine/cpu/cpu_device.h"
#include "host/simulated_machine.h"
#include "support/support.h"

namespace dyno::test {
namespace {

struct LargeMachine {
  const char* name;
  const char* topology;
  int first_slow_cpu = -1;
};

const LargeMachine kLargeMachines[] = {{"16", "numa:1 l3:2 core:8 pu:2"},
                                       {"64", "numa:4 l3:2 core:8 pu:2"},
                                       {"2x96", "pack:2 numa:1 l3:12 core:8 pu:2"},
                                       {"hybrid", "numa:1 l3:1 core:24 pu:1", 8}};

// The weights are a hole in the file, which the counting kernels never read.
Path hollow_model(const TemporaryFolder& folder, const std::string& name) {
  const GgufWriter writer = describe_synthetic(parse_synthetic(name), /*with_vocabulary=*/false);
  const Path path = folder.write("model.gguf", writer.header());
  std::filesystem::resize_file(path, writer.file_bytes());
  return path;
}

// Gives the steps' times over what an even division would take, for one kind of step or for all.
double imbalance(const SimulatedMachine& machine, int threads, std::optional<StepKind> kind = {}) {
  double seconds = kind ? 0 : machine.serial_seconds;
  double even_seconds = seconds / threads;
  for (const SimulatedStep& step : machine.steps) {
    if (kind && step.kind != kind) continue;
    seconds += step.seconds;
    even_seconds += step.even_seconds;
  }
  return even_seconds == 0 ? 0 : seconds / even_seconds;
}

class ManyCoresTest : public testing::TestWithParam<LargeMachine> {};

TEST_P(ManyCoresTest, DividesTodaysModelsEvenlyAndReadsWeightsOnTheirNode) {
  constexpr int kDepth = 16384;
  const ThreadPlacement placement =
      place_on_synthetic(GetParam().topology, GetParam().first_slow_cpu);
  const int threads = placement.cores;
  for (const std::string name : {"Qwen3.6-35B-A3B:Q4_K_M:layers=4", "Qwen3.8-27B:Q4_K_M:layers=4",
                                 "Gemma-4-26B-A4B:Q4_K_M:layers=6"}) {
    const TemporaryFolder folder;
    const GgufModel model(hollow_model(folder, name));
    SimulatedMachine machine(placement.sites);
    const auto device =
        make_cpu_device(SimulatedMachine::kernels(), threads, placement.sites, machine.simulator());
    Transformer transformer(model, *device, {.cache = {kDepth + 1024}});
    const auto check = [&](const char* test, int tokens) {
      machine.steps.clear();
      machine.serial_seconds = machine.weight_bytes = machine.local_weight_bytes = 0;
      transformer.forward(std::vector(tokens, 1));
      int64_t lines = 0;
      double worst = 0;
      for (const SimulatedStep& step : machine.steps) {
        lines = std::max(lines, step.shared_lines);
        // A shorter step has only a few slices for each thread.
        if (step.kind != StepKind::kMatmul || step.even_seconds < 5e-6) continue;
        worst = std::max(worst, step.seconds / step.even_seconds);
      }
      const double local = machine.local_weight_bytes / machine.weight_bytes;
      fmt::print(
          "{:6} {:16} {:9} worst matmul {:.2f}, matmuls {:.2f}, attention {:.2f}, recurrence "
          "{:.2f}, pass {:.2f}; "
          "{:.1f}% local; {:.1f} lines a thread\n",
          GetParam().name, name.substr(0, name.find(':')), test, worst,
          imbalance(machine, threads, StepKind::kMatmul),
          imbalance(machine, threads, StepKind::kAttention),
          imbalance(machine, threads, StepKind::kRecurrence), imbalance(machine, threads),
          100 * local, static_cast<double>(lines) / threads);
      EXPECT_LT(imbalance(machine, threads, StepKind::kMatmul), 1.1) << name << test;
      EXPECT_GT(local, 0.95);
      EXPECT_LT(lines, 22 * threads);
    };
    check("pp512", 512);
    check("tg", 1);
    machine.skips_steps = true;
    transformer.forward(std::vector(kDepth - 512, 1));
    machine.skips_steps = false;
    check("tg deep", 1);
    check("pp deep", 512);
  }
}

INSTANTIATE_TEST_SUITE_P(Machines, ManyCoresTest, testing::ValuesIn(kLargeMachines),
                         [](const auto& machine) { return std::string(machine.param.name); });

TEST(PlacementTest, SpreadsAFewThreadsOverBothSocketsAndNumbersThemByNode) {
  const ThreadPlacement placement = place_on_synthetic("pack:2 numa:1 l3:12 core:8 pu:2");
  EXPECT_EQ(placement.nodes, 2);
  EXPECT_THAT(placement.telling_thread_counts(),
              ElementsAre(1, 2, 4, 8, 16, 32, 64, 128, 192, 256, 384));
  const ThreadLayout layout(4, placement.sites);
  EXPECT_EQ(layout.teams(), 4);
  EXPECT_THAT((std::vector{layout.cpu_of(0), layout.cpu_of(1), layout.cpu_of(2), layout.cpu_of(3)}),
              ElementsAre(0, 16, 192, 208));
  EXPECT_THAT(layout.victims_of(3), ElementsAre(3, 2));
}

TEST(PlacementTest, PinsNothingUnderAQuota) {
  const ThreadPlacement placement = place_threads({{{0}}, {{1}}, {{2}}, {{3}}}, 2.5);
  EXPECT_THAT(placement.sites, ElementsAre(testing::Field(&ThreadSite::cpu, ThreadSite::kAnyCpu),
                                           testing::Field(&ThreadSite::cpu, ThreadSite::kAnyCpu)));
}

}  // namespace
}  // namespace dyno::test
