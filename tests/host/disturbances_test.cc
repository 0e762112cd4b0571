#include "measure/disturbances.h"

#include <unistd.h>

#include "support/support.h"

namespace dyno::test {
namespace {

std::string codes_of(const Conditions& conditions) {
  std::string codes;
  for (const Warning& warning : disturbance_warnings(conditions)) codes += warning.code.name();
  return codes;
}

TEST(DisturbanceTest, EachCauseHasItsWarning) {
  const auto during = [](const Activity& activity) { return codes_of({activity, 10, 2}); };
  EXPECT_EQ(during({.busy_seconds = 19, .stolen_seconds = 0.1, .own_seconds = 18.5}), "");
  EXPECT_EQ(during({.stolen_seconds = 2}), "cpu-steal");
  EXPECT_EQ(during({.throttled_seconds = 1}), "cgroup-throttling");
  EXPECT_EQ(during({.swapped_pages = 5000}), "swapping");
  EXPECT_EQ(codes_of({.power_saving = "a governor"}), "power-saving");
}

TEST(DisturbanceTest, DriftIsWhatMostRowsDo) {
  const std::vector<double> rising{10, 11, 12, 13, 14, 15};
  const std::vector<double> steady{500, 501, 499, 500, 502, 500};
  EXPECT_THAT(drift_warning({rising, rising, steady}).value().message, HasSubstr("rose by 38%"));
  EXPECT_FALSE(drift_warning({rising, steady, steady}));
  EXPECT_FALSE(drift_warning({{100, 100.1, 100.2, 100.3, 100.4, 100.5}}));
  EXPECT_FALSE(drift_warning({}));
}

TEST(ActivityTest, ReadsTheKernelsCountersForOurCpus) {
  const TemporaryFolder root;
  root.write(
      "proc/stat",
      "cpu  9 9 9 9 9 9 9 9 0 0\ncpu0 100 20 30 7 7 7 7 50 0 0\ncpu1 999 9 9 9 9 9 9 999 0 0\n");
  root.write("proc/vmstat", "pswpin 3\npswpout 4\npswpout_other 99\n");
  root.write("proc/self/cgroup", "0::/job\n");
  root.write("sys/fs/cgroup/job/cpu.max", "100000 100000\n");
  root.write("sys/fs/cgroup/job/cpu.stat", "nr_throttled 9\nthrottled_usec 2500000\n");
  const Activity activity = read_activity({0}, root.path());
  const auto ticks = static_cast<double>(sysconf(_SC_CLK_TCK));
  EXPECT_DOUBLE_EQ(activity.busy_seconds, 150 / ticks);
  EXPECT_DOUBLE_EQ(activity.stolen_seconds, 50 / ticks);
  EXPECT_DOUBLE_EQ(activity.throttled_seconds, 2.5);
  EXPECT_EQ(activity.swapped_pages, 7);
}

TEST(ActivityTest, TellsASavingGovernorFromTheUsualOne) {
  const TemporaryFolder root;
  const auto with = [&](const char* file, const char* value) {
    root.write(Path("sys/devices/system/cpu/cpu1/cpufreq") / file, value);
    return power_saving_setting({0, 1}, root.path());
  };
  EXPECT_EQ(with("scaling_governor", "schedutil\n"), "");
  EXPECT_EQ(with("scaling_governor", "powersave\n"), "the 'powersave' governor");
  EXPECT_EQ(with("energy_performance_preference", "balance_performance\n"), "");
  EXPECT_THAT(with("energy_performance_preference", "power\n"), HasSubstr("'power'"));
}

}  // namespace
}  // namespace dyno::test
