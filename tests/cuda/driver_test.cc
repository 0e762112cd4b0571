// Tests the calls that the runtime makes to CUDA, and how it reports CUDA's failures. These tests
// run only on the emulation.
#include <set>

#include "compute/engine/cuda/matmuls.h"
#include "compute/engine/tuning/startup.h"
#include "compute/engine/tuning/trials.h"
#include "cuda/emulation/intrinsics.h"
#include "cuda/emulation/machine.h"
#include "cuda/gpu_test.h"
#include "runtimes/cuda/cuda_memory_need.h"
#include "runtimes/cuda/cuda_probe.h"
#include "runtimes/cuda/cuda_provider.h"

namespace dyno::test {
namespace {

using cuda::emulation::machine;

class DriverTest : public GpuTest {
 protected:
  DriverTest() { machine = {}; }
  ~DriverTest() override { machine = {}; }

  static std::unique_ptr<Session> load(const Path& model, const Path& profiles = {}) {
    protocol::Loaded times;
    return cuda::make_cuda_provider("")->load({model, 1, "f16", 80, "", 1, profiles}, times);
  }
};

TEST_F(DriverTest, SaysWhetherTheDriverOrTheGpuIsMissing) {
  const auto reason = [](const cuda::emulation::Machine& own, const char* name = "") {
    machine = own;
    return failure_of<Unavailable>([&] { cuda::make_cuda_provider(name); });
  };
  EXPECT_THAT(reason({.driver_version = 0}), HasSubstr("no NVIDIA driver"));
  EXPECT_THAT(reason({.driver_version = 11040}), HasSubstr("is for CUDA 11.4"));
  EXPECT_THAT(reason({.capabilities = {}}), HasSubstr("sees no GPU"));
  EXPECT_THAT(reason({.capabilities = {75}}), HasSubstr("compute capability 7.5"));
  EXPECT_THAT(reason({.capabilities = {75, 86}}, "0"), HasSubstr("Use cuda:1 (Emulated GPU 1)"));
}

TEST_F(DriverTest, DescribesEveryGpuInOrderOrTheOneThatIsNamed) {
  machine.capabilities = {80, 61, 120};
  const protocol::Described all = cuda::make_cuda_provider("")->describe();
  ASSERT_EQ(all.gpus.size(), 2);
  EXPECT_EQ(all.gpus[0].name + " " + all.gpus[1].name + " " + all.gpus[1].bus,
            "CUDA0 CUDA2 0000:0c:00.0");
  const protocol::Described one = cuda::make_cuda_provider("cuda2")->describe();
  EXPECT_EQ(one.gpus.size(), 1);
  EXPECT_EQ(machine.selected_gpu, 2);
  EXPECT_THAT(one.instruction_set, testing::MatchesRegex("sm_120, CUDA [0-9.]+, cuBLASLt 13.1.2"));
}

TEST_F(DriverTest, RunningOutOfMemoryGivesBothFigures) {
  const Path model = small_model("llama");
  // There is room for the weights, but not for the workspace beside them.
  machine.memory_bytes = 16 * kMebibyte;
  EXPECT_THAT(failure_of([&] { load(model); }),
              testing::ContainsRegex("needs at least 3[0-9.]+ MiB, and 16.* MiB is free"));
  machine.memory_bytes = 100 * kKibibyte;
  const auto device = cuda::make_cuda_device(gpu, 1);
  device->allocate(10 * kKibibyte);
  EXPECT_THAT(failure_of([&] { device->allocate(20 * kKibibyte); }),
              HasSubstr("needs at least 120 KiB, and 100 KiB is free"));
}

TEST_F(DriverTest, TheMemoryCheckCoversWhatAModelTakes) {
  machine.runs_kernels = false;
  for (const SyntheticModel& model : tiny_hybrid_models("Q8_0")) {
    const Path path = written(describe_synthetic(model));
    const int64_t before = cuda::free_gpu_bytes(gpu);
    const auto session = load(path);
    session->forward(random_tokens(79, kVocabulary), 1);
    session->forward(std::vector{1}, 1);
    const int64_t taken = before - cuda::free_gpu_bytes(gpu);
    const int64_t needed = cuda::needed_gpu_bytes({path, 1, "f16", 80, "", 1}, gpu);
    EXPECT_LE(taken, needed) << model.shape.name;
    EXPECT_GE(taken, needed - cuda::matmul_workspace_bytes(gpu) - kMebibyte) << model.shape.name;
  }
}

TEST_F(DriverTest, OnUnifiedMemoryThePageCacheIsFreeAndTheHostSpins) {
  const Path model = small_model("llama");
  machine.page_cache_bytes = machine.memory_bytes - kMebibyte;
  EXPECT_THAT(failure_of([&] { load(model); }), HasSubstr("out of memory"));
  EXPECT_EQ(machine.device_flags, 0);
  machine.is_unified = true;
  EXPECT_EQ(failure_of([&] { load(model); }), "nothing was thrown");
  EXPECT_EQ(machine.device_flags, cudaDeviceScheduleSpin);
}

TEST_F(DriverTest, OneVariableTurnsOffGraphsAndOverlapAndChangesNoLogit) {
  const Path model = small_model("llama", "Q4_0");
  const auto logits = [&] {
    machine = {};
    const auto session = load(model);
    session->forward(std::vector{1}, 1);
    const auto last = session->forward(std::vector{2}, 1);
    return std::vector(last.begin(), last.end());
  };
  const std::vector<float> usual = logits();
  EXPECT_GT(std::min(machine.graph_launches, machine.overlapping_launches), 0);
  setenv("LLM_DYNO_CUDA_SERIAL", "1", 1);
  EXPECT_EQ(logits(), usual);
  const cuda::GpuFacts serial = cuda::select_gpu("");
  unsetenv("LLM_DYNO_CUDA_SERIAL");
  EXPECT_EQ(cuda::make_cuda_device(serial, 1)->seconds_of([] {}), 1);
  EXPECT_EQ(machine.graphs_made + machine.overlapping_launches, 0);
  EXPECT_THAT(cuda::describe_software(serial), testing::EndsWith(", serial"));
}

TEST_F(DriverTest, RecordsALikeDecodeStepOnlyOnce) {
  const auto device = cuda::make_cuda_device(gpu, 1);
  float* value = copy_to(*device, std::vector{1.0F});
  device->finish();
  int recordings = 0;
  for (const int position : {40, 41, 62, 63, 64}) {
    const SequenceRun runs[] = {{1, position}};
    device->run_decode({value, 1, {runs}}, [&] {
      ++recordings;
      device->add_and_scale({value, nullptr, 1, 1, 2});
    });
    device->finish();
  }
  EXPECT_EQ(copy_from(*device, value, 1)[0], 32);
  EXPECT_EQ(recordings, 2) << "the length reaches a power of two once";
  EXPECT_EQ(machine.graphs_made, 1);
}

TEST_F(DriverTest, EveryDecodeStepIsOneLaunchOfTheSameGraph) {
  const auto session = load(small_model("gpt-oss"));
  const std::vector<int> token{3};
  session->forward(random_tokens(62, kVocabulary), 0);
  session->forward(token, 1);
  const cuda::emulation::Machine before = machine;
  // These steps cross into a new page.
  for (int step = 0; step < 3; ++step) session->forward(token, 1);
  EXPECT_EQ(machine.graph_launches, before.graph_launches + 3);
  EXPECT_EQ(machine.graphs_made, before.graphs_made);
  EXPECT_EQ(machine.direct_launches, before.direct_launches);
  EXPECT_EQ(machine.pageable_copies, 0);
  EXPECT_GT(before.direct_launches, 0) << "the prompt's work was left waiting";
}

TEST_F(DriverTest, AFailedLaunchIsAnErrorAndEndsItsCapture) {
  const auto session = load(small_model("llama"));
  machine.launches_before_failure = 3;
  EXPECT_THAT(failure_of([&] { session->forward(std::vector{1}, 1); }),
              HasSubstr("could not start a kernel"));
  EXPECT_EQ(session->forward(std::vector{1}, 1).size(), kVocabulary);
}

// Whole rows are prefetched, warps share them, and some parts of the cache are empty.
TEST_F(DriverTest, DividesTheWorkAsForAnH100) {
  gpu.multiprocessors = 132;
  gpu.l2_bytes = 50 * kMebibyte;
  for (const char* name :
       {"matmul/q6_k-37x4352-t1", "matmul/f16-37x1001-t5", "matmul/mxfp4-9x2880-t1",
        "attention/decode-f16-h4-kv1-d128-n1100", "norm/rms-4099-t5"}) {
    expect_right(name);
  }
}

TEST_F(DriverTest, OverlapsLaunchesOnlyFromHopperOn) {
  machine.capabilities = {89, 90};
  for (const char* name : {"0", "1"}) {
    gpu = cuda::select_gpu(name);
    expect_right("matmul/q4_0-8x32-t1");
    EXPECT_EQ(machine.overlapping_launches, gpu.ordinal);
  }
}

TEST_F(DriverTest, GoesByTheDriverAndByWhatTheKernelsWereCompiledFor) {
  machine.driver_version = 12020;
  expect_right("matmul/q4_0-8x32-t1");
  machine.driver_version = CUDART_VERSION;
  machine.compiled_capabilities = {80};
  expect_right("matmul/q4_0-8x32-t1");
  EXPECT_EQ(machine.overlapping_launches, 0);
  machine.compiled_capabilities = {120};
  EXPECT_THAT(failure_of<Unavailable>([&] { cuda::make_cuda_device(gpu, 1); }),
              HasSubstr("-DDYNO_CUDA_ARCHITECTURES=90"));
}

TEST_F(DriverTest, RunningOutOfMemoryInsideCudaGivesItsFiguresToo) {
  const auto session = load(small_model("llama"));
  machine.has_room_for_graphs = false;
  EXPECT_THAT(failure_of([&] { session->forward(std::vector{1}, 1); }),
              testing::ContainsRegex("to upload a graph: .* MiB is in use, and .* is free"));
}

TEST_F(DriverTest, UsesThePlansAlgorithmOrTheFirstOrOurOwnKernel) {
  const DenseRequest request{.role = DenseRole::kDown};
  for (const auto& [wanted, used] : {std::pair{2, 2}, {7, 0}}) {
    expect_right("matmul/f16-9x40-t1", request, {"cublaslt", {{"algorithm", wanted}}});
    EXPECT_EQ(machine.last_algorithm, used);
  }
  expect_right("matmul/f16-9x40-t3", request, {"cublaslt", {{"algorithm", 2}}});
  EXPECT_EQ(machine.last_algorithm, 0) << "it was tuned for one token";
  machine = {.blas_has_algorithms = false};
  expect_right("matmul/f16-9x64-t20");
  expect_right("matmul/q4_0-9x64-t20", request, {"cublaslt", {{"algorithm", 0}}});
  EXPECT_EQ(machine.blas_matmuls, 0);
}

TEST_F(DriverTest, ChargesEveryOperationOfAProfile) {
  const auto session = load(small_model("qwen3moe", "Q4_0"));
  OperationTimer timer;
  session->set_timer(&timer);
  session->forward(std::vector{1}, 1);
  for (size_t index = 0; index < timer.seconds().size(); ++index) {
    const bool has_it = static_cast<Operation>(index) != Operation::kRecurrence;
    EXPECT_EQ(timer.seconds()[index] > 0, has_it) << index;
  }
  EXPECT_EQ(machine.graph_launches, 0);
}

// Every emulated duration is one second, so a rate equals the amount of work that was counted.
TEST_F(DriverTest, TheProbeCountsWhatItsLoopsDid) {
  const std::vector<Result> results = cuda::probe_gpu(gpu, 100'000, {1, 3, 1, 16, 0});
  std::map<std::string, double> amounts;
  for (const Result& result : results) amounts[result.test.name()] = result.value.value();
  const double multiply_adds = 4 * 256 * 3 * 16;
  EXPECT_THAT(amounts,
              ElementsAre(testing::Pair("bandwidth", testing::DoubleEq(3 * 32768e-9)),
                          testing::Pair("fp16", testing::DoubleEq(4e-12 * multiply_adds)),
                          testing::Pair("fp16-tensor", testing::DoubleEq(2e-12 * 16 * 16 * 16)),
                          testing::Pair("fp32", testing::DoubleEq(2e-12 * multiply_adds)),
                          testing::Pair("int8", testing::DoubleEq(2e-12 * 4 * 8 * 8 * 4096))));
  EXPECT_DOUBLE_EQ(results[0].ceiling.value(), 3200);
  EXPECT_TRUE(results[0].warnings.empty());
  EXPECT_TRUE(cuda::probe_gpu(gpu, 1, {1, 1, 1, 16, 0})[0].has_warning(WarningCode::kSmallBuffer));
}

TEST_F(DriverTest, TunesEveryKindOfShapeAndUsesTheProfileOnlyOnTheSameGpu) {
  TuningTarget target = cuda::make_cuda_target(gpu, 1);
  // Races are slow to emulate, so each has only the heuristic and its furthest rival.
  target.candidates = [&](const Request& request, Breadth breadth) {
    const std::vector<Plan> all = cuda::candidate_plans(gpu, request, breadth);
    return std::vector{all.front(), all.back()};
  };
  const Path model = small_model("qwen3moe", "Q4_0");
  std::vector<Request> requests =
      requests_in(GgufModel(model), {.context = 80, .sequence_counts = {1}});
  std::set<size_t> kinds;
  Tuner tuner(target.identity, {TuningMode::kStartup, folder / "profiles", 1e6,
                                [](const std::string& warning) { ADD_FAILURE() << warning; }});
  for (const Request& request : requests) {
    if (!kinds.insert(request.index()).second) continue;
    const Trial trial = make_trial(target, request, Breadth::kLikely);
    for (const Plan& plan : trial.candidates) EXPECT_TRUE(trial.is_correct(plan));
    ASSERT_TRUE(tuner.claim(request));
    tuner.record(request, {.winner = trial.candidates.back(),
                           .heuristic = trial.candidates.front(),
                           .seconds = 1,
                           .heuristic_seconds = 1});
  }
  EXPECT_EQ(kinds.size(), 3);
  for (const auto& [capability, measured] : {std::pair{90, 3}, {80, 0}}) {
    machine.capabilities = {capability};
    const auto session = load(model, folder / "profiles");
    session->forward(std::vector{1}, 1);
    EXPECT_EQ(session->plans_used().measured, measured);
  }
}

TEST_F(DriverTest, KnowsOnlyItsOwnPlans) {
  const DenseRequest prompt{.tokens = 512, .weight_format = "q4_k"};
  const auto first = [&](const Request& request) {
    return cuda::candidate_plans(gpu, request, Breadth::kLikely).front().name;
  };
  EXPECT_EQ(first(prompt), "cublaslt");
  EXPECT_EQ(first(DenseRequest{.tokens = 4, .weight_format = "q4_k"}), "tiles");
  EXPECT_EQ(first(DenseRequest{}), "vector");
  gpu.capability = 89;
  EXPECT_EQ(first(prompt), "tiles");
  EXPECT_EQ(cuda::candidate_plans(gpu, prompt, Breadth::kLikely).back().name, "cublaslt");
  for (const Plan& plan :
       {Plan{"streamed"}, {"vector", {{"split", 3}, {"prefetch", 0}}}, {"direct"}}) {
    EXPECT_FALSE(cuda::read_plan(gpu, DenseRequest{}, plan)) << describe(plan);
  }
}

void emulate(void (*body)()) {
  const cuda::emulation::EmulatedKernel kernel{
      [](const void* own) { (*static_cast<void (*const*)()>(own))(); }, 0, 64};
  cuda::emulation::run_grid(kernel, &body, {}, 64, 16);
}

TEST(EmulationDeathTest, CatchesWhatWouldGoWrongOnAGpu) {
  EXPECT_DEATH(emulate([] {}), "wait for the kernels before");
  EXPECT_DEATH(emulate([] { cuda::shuffle_xor(1, cuda::thread_index() < 7 ? 1 : 2); }),
               "all lanes");
  EXPECT_DEATH(emulate([] {
                 cuda::wait_for_earlier_kernels();
                 cuda::load_matrices<false>(cuda::shared_memory());
               }),
               "different banks");
#ifdef __SANITIZE_ADDRESS__
  EXPECT_DEATH(emulate([] { static_cast<int*>(cuda::shared_memory())[4] = 1; }),
               "heap-buffer-overflow");
#endif
}

}  // namespace
}  // namespace dyno::test
