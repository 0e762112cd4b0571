// These tests run the tuner on invented times.
#include "dyno/tuner.h"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <thread>

#include "compute/engine/tuning/startup.h"
#include "compute/engine/tuning/trials.h"
#include "compute/tuner/race.h"
#include "support/support.h"

namespace dyno::test {
namespace {

Plan numbered_plan(int64_t number) {
  return {"plan", {{"number", number}}};
}

// Plan i takes seconds[i], times `noise`.
struct InventedTrial {
  std::vector<double> seconds;
  std::function<double(int64_t plan)> noise = [](int64_t /*plan*/) { return 1.0; };
  int64_t wrong_plan = -1;
  std::map<int64_t, int> samples{};
  double elapsed_seconds = 0;
  std::vector<std::string> warnings{};

  Trial trial() {
    Trial made{.is_correct = [this](const Plan& plan) { return plan != numbered_plan(wrong_plan); },
               .sample_seconds =
                   [this](const Plan& plan) {
                     const int64_t number = plan.parameters.at("number");
                     ++samples[number];
                     elapsed_seconds += seconds[number];
                     return seconds[number] * noise(number);
                   }};
    for (int64_t number = 0; number < std::ssize(seconds); ++number) {
      made.candidates.push_back(numbered_plan(number));
    }
    return made;
  }

  // Returns the index of the winner, or -1 if there is none.
  int64_t winner(double wanted_seconds = 1e9, double max_seconds = 1e9) {
    const auto found =
        race(trial(), {[this] { return elapsed_seconds; }, wanted_seconds, max_seconds}, warnings);
    return found ? found->winner.parameters.at("number") : -1;
  }
};

TEST(RaceTest, AWinnerMustBeThreePercentFaster) {
  EXPECT_EQ((InventedTrial{{1, 1.1, 0.975}}.winner()), 0);
  EXPECT_EQ((InventedTrial{{1, 1.1, 0.965}}.winner()), 2);
}

TEST(RaceTest, CutsTheHopelessEarlyAndNeverTimesAWrongAnswer) {
  InventedTrial invented{.seconds = {1, 2, 0.5, 0.9, 0.91}, .wrong_plan = 2};
  EXPECT_EQ(invented.winner(), 3);
  EXPECT_EQ(invented.samples[1], 2);
  EXPECT_EQ(invented.samples[2], 0);
  EXPECT_THAT(invented.warnings,
              ElementsAre(HasSubstr("'plan number=2' was left out: its answer is wrong")));
  EXPECT_THAT(failure_of([] {
                InventedTrial{.seconds = {1, 2}, .wrong_plan = 0}.winner();
              }),
              HasSubstr("the heuristic plan"));
}

TEST(RaceTest, LuckInTheHalvingDoesNotWin) {
  InventedTrial invented{{1, 1, 1}};
  invented.noise = [&](int64_t plan) { return plan == 1 && invented.samples[1] <= 3 ? 0.5 : 1; };
  EXPECT_EQ(invented.winner(), 0);
  EXPECT_GT(invented.samples[1], 6);
}

TEST(RaceTest, ComesWithinThreePercentOfTheBestThroughDriftAndInterruptions) {
  Random random(1);
  int near_best = 0;
  for (int turn = 0; turn < 200; ++turn) {
    InventedTrial invented;
    for (int plan = 0; plan < 18; ++plan) {
      invented.seconds.push_back(1.15 + 0.15 * random.symmetric());
    }
    invented.noise = [&](int64_t /*plan*/) {
      return (1 + invented.elapsed_seconds / 200) * (1 + 0.03 * random.symmetric()) *
             (random.below(10) == 0 ? 2 : 1);
    };
    near_best += 0.97 * invented.seconds[invented.winner()] <=
                 *std::min_element(invented.seconds.begin(), invented.seconds.end());
  }
  EXPECT_GE(near_best, 185);
}

TEST(RaceTest, HurriesWhenAskedAndGivesUpAtItsLimit) {
  InventedTrial hurried{{1, 0.9, 1}};
  EXPECT_EQ(hurried.winner(0), 1);
  EXPECT_EQ(hurried.samples[1], 2 + 6);
  InventedTrial stopped{{1, 0.9, 1}};
  EXPECT_EQ(stopped.winner(0, 10), -1);
  EXPECT_LT(stopped.elapsed_seconds, 12);
}

TEST(RaceTest, AnAuditFindsWhatWasMissed) {
  InventedTrial invented{{1, 0.8, 3}};
  const Audit found = audit(invented.trial(), numbered_plan(0));
  EXPECT_EQ(found.best, numbered_plan(1));
  EXPECT_DOUBLE_EQ(found.share_of_best, 0.8);
}

TEST(RequestTest, TokensAreExactUpToSixteen) {
  for (const auto& [tokens, bucket] : {std::pair{1, 1},
                                       {15, 15},
                                       {16, 16},
                                       {17, 32},
                                       {129, 256},
                                       {257, 512},
                                       {513, 768},
                                       {2049, 2560},
                                       {4097, 8192}}) {
    EXPECT_EQ(bucket_tokens(tokens), bucket);
  }
}

TEST(RequestTest, ModelsWithAShapeInCommonShareIt) {
  const auto requests = [](const char* name) {
    std::set<std::string> all;
    for (const Request& request :
         requests_in(GgufModel(describe_synthetic(parse_synthetic(name), false), ""),
                     {600, TensorType::kQ8_0, {1, 4}, {530}})) {
      all.insert(describe(request));
    }
    return all;
  };
  const std::initializer_list<std::string> shared{"decode/qkv-q4_0-6144x4096-t1",
                                                  "decode/qkv-q4_0-6144x4096-t4",
                                                  "prefill/qkv-q4_0-6144x4096-t512",
                                                  "prefill/qkv-q4_0-6144x4096-t32",
                                                  "decode/contiguous-q8_0-h32-kv8-d128-b64-n1024",
                                                  "decode/paged-q8_0-h32-kv8-d128-b64-n1024"};
  EXPECT_THAT(requests("Llama-3.1-8B:Q4_0"), testing::IsSupersetOf(shared));
  EXPECT_THAT(requests("Qwen3-8B:Q4_0"), testing::IsSupersetOf(shared));
  EXPECT_FALSE(requests("Qwen3-8B:Q8_0").contains(*shared.begin()));
  EXPECT_THAT(requests("gpt-oss-20b"),
              testing::IsSupersetOf({"prefill/experts-mxfp4-2880x2880-4of32-t512-clamped",
                                     "decode/paged-q8_0-h64-kv8-d64-b64-n1024-w128"}));
}

TEST(RequestTest, ATrialIsAPartWithTheSameWorkForEachThread) {
  const DenseRequest dense{Phase::kPrefill, DenseRole::kDown, 512, 8192, 2048, "q6_k"};
  EXPECT_EQ(trial_shape(dense, 2).name(), "matmul/q6_k-256x8192-t512");
  EXPECT_EQ(trial_shape(dense, 64).name(), "matmul/q6_k-2048x8192-t512");
  const KernelCase experts = trial_shape(ExpertsRequest{Phase::kPrefill, 512, 128, 8, 2048, 768,
                                                        ExpertActivation::kGeluTanh, "affine4"},
                                         2);
  EXPECT_EQ(experts.tokens * experts.active_experts, 32 * experts.experts);
  EXPECT_EQ(experts.activation, GateActivation::kGeluTanh);
}

class TunerTest : public testing::Test {
 protected:
  static Request shape(int tokens) {
    return DenseRequest{Phase::kPrefill, DenseRole::kDown, tokens, 64, 32, "q4_0"};
  }
  static Finding finding(double tuning_seconds = 0) {
    return {numbered_plan(1), numbered_plan(0), 1, 2, 2, tuning_seconds};
  }
  static PlanSource source(Tuner& tuner, int tokens = 1) {
    return tuner.lookup(shape(tokens), numbered_plan(0)).source;
  }

  Tuner open(TuningMode mode = TuningMode::kStartup) {
    return {device,
            {.mode = mode, .folder = folder.path(), .on_warning = [this](const std::string& text) {
               warnings.push_back(text);
             }}};
  }

  DeviceIdentity device{"Chip (R) / ../9", "avx9", 4, 1 << 30, 2, "abc"};
  TemporaryFolder folder;
  std::vector<std::string> warnings;
};

TEST_F(TunerTest, NamesTheSourceOfEachPlan) {
  Tuner tuner = open();
  EXPECT_EQ(source(tuner, 20), PlanSource::kHeuristic);
  InventedTrial invented{{1, 0.5}};
  EXPECT_TRUE(tuner.tune(shape(20), [&] { return invented.trial(); }));
  EXPECT_EQ(source(tuner, 31), PlanSource::kMeasuredAtStartup);
  EXPECT_EQ(source(tuner, 33), PlanSource::kHeuristic);

  Tuner cached = open(TuningMode::kCached);
  EXPECT_EQ(source(cached, 32), PlanSource::kMeasuredAndCached);
  EXPECT_EQ(cached.lookup(shape(32), {}).plan, numbered_plan(1));
  EXPECT_EQ(cached.finding(shape(32)).value_or(Finding{}).seconds, 0.5);
  EXPECT_GT(cached.finding(shape(32)).value_or(Finding{}).tuning_seconds, 0);
  EXPECT_FALSE(cached.claim(shape(1)));

  Tuner disabled = open(TuningMode::kDisabled);
  EXPECT_EQ(source(disabled, 32), PlanSource::kHeuristic);
  EXPECT_FALSE(disabled.claim(shape(1)));
  for (Tuner* any : {&tuner, &disabled}) {
    any->set_explicit(shape(2), numbered_plan(7));
    EXPECT_EQ(source(*any, 2), PlanSource::kExplicit);
    EXPECT_FALSE(any->claim(shape(2)));
  }
  EXPECT_THAT(warnings, testing::IsEmpty());
}

TEST_F(TunerTest, APlanChosenUnderMoreLoadThanIsNowAcceptedIsMeasuredAgain) {
  const auto measures = [&](double tolerated_load) {
    Tuner tuner(device, {.folder = folder.path(), .tolerated_load = tolerated_load});
    InventedTrial invented{{1, 0.5}};
    return tuner.tune(shape(1), [&] { return invented.trial(); });
  };
  EXPECT_TRUE(measures(2));
  EXPECT_FALSE(measures(2));
  EXPECT_TRUE(measures(0.2));
  EXPECT_FALSE(measures(0.2));
  EXPECT_FALSE(measures(2));
}

TEST_F(TunerTest, GivesEachRequestToOneThread) {
  Tuner tuner = open();
  std::vector<std::atomic<int>> claims(16);
  std::vector<std::future<void>> threads(8);
  for (auto& thread : threads) {
    thread = std::async(std::launch::async, [&] {
      for (int tokens = 1; tokens <= 16; ++tokens) {
        if (!tuner.claim(shape(tokens))) continue;
        ++claims[tokens - 1];
        tuner.record(shape(tokens), finding());
      }
    });
  }
  threads.clear();
  EXPECT_EQ(std::count(claims.begin(), claims.end(), 1), 16);
  EXPECT_EQ(list_profiles(folder.path()).at(0).findings.size(), 16);
}

TEST_F(TunerTest, PreparesNothingAfterStartupOrItsBudget) {
  const auto never = []() -> Trial { throw std::logic_error("prepared"); };
  Tuner finished = open();
  EXPECT_EQ(finished.remaining_seconds(), 5);
  finished.finish_startup();
  EXPECT_FALSE(finished.tune(shape(1), never));
  Tuner racing = open();
  InventedTrial invented{{1, 0.5}};
  invented.noise = [&](int64_t /*plan*/) {
    racing.finish_startup();
    return 1.0;
  };
  EXPECT_FALSE(racing.tune(shape(1), [&] { return invented.trial(); }));
  EXPECT_EQ(invented.samples.size(), 1);
  Tuner spent = open();
  spent.record(shape(1), finding(4.9));
  EXPECT_TRUE(spent.claim(shape(2)));
  spent.abandon(shape(2), 0.2);
  EXPECT_FALSE(spent.tune(shape(3), never));
}

TEST_F(TunerTest, ALookupDoesNotWaitForAMeasurement) {
  Tuner tuner = open();
  InventedTrial invented{{1, 0.5}};
  invented.noise = [&](int64_t /*plan*/) {
    std::thread([&] { EXPECT_EQ(source(tuner), PlanSource::kHeuristic); }).join();
    return 1.0;
  };
  EXPECT_TRUE(tuner.tune(shape(1), [&] { return invented.trial(); }));
}

TEST_F(TunerTest, AnyChangeOfTheDeviceIsAMiss) {
  Tuner first = open();
  first.record(shape(1), finding());
  EXPECT_EQ(first.profile_path().parent_path(), folder.path());
  std::vector<DeviceIdentity> others(6, device);
  others[0].name += "x";
  others[1].instruction_set += "x";
  ++others[2].cores;
  ++others[3].memory_bytes;
  ++others[4].threads;
  others[5].kernel_set += "x";
  for (const DeviceIdentity& other : others) {
    device = other;
    std::filesystem::copy_file(first.profile_path(),
                               open().profile_path());  // Even under its name.
    Tuner tuner = open();
    EXPECT_EQ(source(tuner), PlanSource::kHeuristic);
  }
}

TEST_F(TunerTest, ProcessesThatTuneAtOnceLoseNothing) {
  for (int child = 0; child < 4; ++child) {
    if (fork() != 0) continue;
    Tuner tuner = open();
    for (int shape_number = 0; shape_number < 10; ++shape_number) {
      tuner.record(CustomRequest{"own", {{"child", child}, {"n", shape_number}}}, finding());
    }
    _exit(0);
  }
  while (wait(nullptr) > 0) {
  }
  EXPECT_EQ(list_profiles(folder.path()).at(0).findings.size(), 40);
  EXPECT_TRUE(list_profiles(folder.path()).at(0).findings.contains("own child=3 n=9"));
}

TEST_F(TunerTest, ADamagedProfileIsAWarningAndIsSetAside) {
  open().record(shape(1), finding());
  const Path path = open().profile_path();
  const std::string whole = read_file(path).value_or("");
  for (size_t length = 0; length + 1 < whole.size(); length += 23) {
    folder.write(path, whole.substr(0, length));
    Tuner tuner = open();
    EXPECT_EQ(source(tuner), PlanSource::kHeuristic);
    EXPECT_THAT(std::exchange(warnings, {}), ElementsAre(HasSubstr("is damaged")));
  }
  folder.write(path, R"({"format": 1, "device": 3})");
  open().record(shape(1), finding());
  EXPECT_EQ(read_file(path), whole);
  EXPECT_EQ(read_file(path.string() + ".damaged"), R"({"format": 1, "device": 3})");
  folder.write("plans-of-mine.json", "");
  EXPECT_EQ(clear_profiles(folder.path()), 2);
  EXPECT_TRUE(std::filesystem::exists(folder / "plans-of-mine.json"));
}

TEST_F(TunerTest, ANewerProfileIsLeftAsItIs) {
  const Path path = folder.write(open().profile_path(), R"({"format": 2})");
  Tuner tuner = open();
  tuner.record(shape(1), finding());
  EXPECT_EQ(source(tuner), PlanSource::kMeasuredAtStartup);
  EXPECT_EQ(read_file(path), R"({"format": 2})");
  EXPECT_THAT(warnings, testing::Contains(HasSubstr("not being saved")));
}

TEST_F(TunerTest, AnUnknownPlanIsAWarningAndIsTunedAgain) {
  open().record(shape(1), finding());
  Tuner tuner = open();
  EXPECT_FALSE(tuner.claim(shape(1)));
  EXPECT_EQ(
      tuner.lookup(shape(1), numbered_plan(0), [](const Plan& /*plan*/) { return false; }).plan,
      numbered_plan(0));
  EXPECT_THAT(warnings, ElementsAre(HasSubstr("'plan number=1' for prefill/down-q4_0-32x64-t1")));
  EXPECT_TRUE(tuner.claim(shape(1)));
}

}  // namespace
}  // namespace dyno::test
