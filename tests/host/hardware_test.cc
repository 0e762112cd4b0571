#include "base/os/system.h"
#include "hardware/cgroup.h"
#include "hardware/fingerprint.h"
#include "hardware/survey.h"
#include "support/support.h"

namespace dyno::test {
namespace {

TEST(PlacementTest, TakesFastCoresThenSlowOnesThenSecondThreads) {
  const ThreadPlacement placement =
      place_threads({{{4}, 0.5}, {{0, 1}, 1}, {{2, 3}, 0.95}, {{5}, 0.5}}, std::nullopt);
  EXPECT_THAT(placement.cpus, ElementsAre(0, 2, 4, 5, 1, 3));
  EXPECT_EQ(placement.default_threads, 2);
  EXPECT_EQ(placement.max_threads, 6);
}

TEST(PlacementTest, TakesTurnsBetweenCaches) {
  EXPECT_THAT(
      place_threads({{{0}, 1, 0}, {{1}, 1, 0}, {{2}, 1, 1}, {{3}, 1, 1}}, std::nullopt).cpus,
      ElementsAre(0, 2, 1, 3));
}

TEST(PlacementTest, RoundsAQuotaDownButNotToZero) {
  std::vector<Core> cores(96);
  for (int cpu = 0; cpu < 96; ++cpu) cores[cpu].cpus = {cpu};
  EXPECT_EQ(place_threads(cores, 7.65).default_threads, 7);
  EXPECT_EQ(place_threads(cores, 0.5).default_threads, 1);
  EXPECT_EQ(place_threads(cores, 200).default_threads, 96);
}

TEST(CgroupTest, TakesTheTightestLimitOfVersionTwo) {
  const TemporaryFolder root;
  root.write("proc/self/cgroup", "0::/jobs/one\n");
  root.write("sys/fs/cgroup/jobs/cpu.max", "400000 100000\n");
  root.write("sys/fs/cgroup/jobs/memory.max", "max\n");
  root.write("sys/fs/cgroup/jobs/one/cpu.max", "max 100000\n");
  root.write("sys/fs/cgroup/jobs/one/memory.max", "1000\n");
  root.write("sys/fs/cgroup/jobs/one/memory.stat", "anon 300\nfile 600\nanon_thp 5\n");
  const CgroupLimits limits = read_cgroup_limits(root.path());
  EXPECT_EQ(limits.cpus, 4);
  EXPECT_EQ(limits.memory_bytes, 1000);
  EXPECT_EQ(limits.free_memory_bytes, 700);
}

TEST(CgroupTest, ReadsVersionOneInsideAContainer) {
  const TemporaryFolder root;
  EXPECT_EQ(read_cgroup_limits(root.path()).cpus, std::nullopt);
  root.write("proc/self/cgroup", "5:cpu,cpuacct:/docker/abc\n4:memory:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "765000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
  const CgroupLimits limits = read_cgroup_limits(root.path());
  EXPECT_EQ(limits.cpus, 7.65);
  EXPECT_EQ(limits.memory_bytes, std::nullopt);
}

#ifdef __linux__
TEST(SurveyTest, KeepsWithinTheAffinity) {
  const std::vector<int> cpus = thread_affinity();
  set_thread_affinity({cpus.back()});
  const Machine machine = survey_machine();
  set_thread_affinity(cpus);
  EXPECT_THAT(machine.placement.cpus, ElementsAre(cpus.back()));
  EXPECT_EQ(machine.placement.default_threads, 1);
}
#endif

TEST(FingerprintTest, DescribesOnlyTheMachineItWasMeasuredOn) {
  const TemporaryFolder folder;
  const Machine machine{"Chip", place_threads({{{0}}, {{1}}}, std::nullopt), 100, 100'000};
  save_fingerprint({"then", machine.properties(), {{.test = FixedTest::kFp32, .samples = {1, 2}}}},
                   folder / "f.json");
  const Fingerprint loaded = load_fingerprint(folder / "f.json").value();
  EXPECT_THAT(loaded.results.at(0).samples, ElementsAre(1, 2));
  EXPECT_TRUE(loaded.describes(machine.properties()));
  EXPECT_TRUE(loaded.describes(Machine{"Chip", machine.placement, 100, 100'010}.properties()));
  EXPECT_FALSE(loaded.describes(Machine{"Chip", machine.placement, 100, 200'000}.properties()));
  EXPECT_FALSE(loaded.describes(Machine{"Other", machine.placement, 100, 100'000}.properties()));
  EXPECT_FALSE(loaded.describes(
      Machine{"Chip", place_threads({{{0}}, {{1}}}, 1), 100, 100'000}.properties()));
  EXPECT_FALSE(load_fingerprint(folder.write("f.json", "{\"format\": 1, \"mea")));
  EXPECT_THAT(failure_of([&] { load_fingerprint(folder.write("f.json", "{\"format\": 2}")); }),
              HasSubstr("newer"));
}

}  // namespace
}  // namespace dyno::test
