#include <gmock/gmock.h>

#include <cmath>

#include "hardware/energy/trace.h"
#include "measure/power.h"
#include "support/support.h"

namespace dyno {
namespace {

// The machine draws 10 W, but 110 W from second 2 to second 4.
double joules_until(double time) {
  return 10 * time + 100 * std::clamp(time - 2, 0.0, 2.0);
}

// Polls, fifty times a second, a counter that is updated once in each `period`.
EnergyTrace polled(const EnergyDomain& domain, double period) {
  EnergyTrace trace(domain);
  for (int poll = 0; poll < 300; ++poll) {
    const double time = 0.02 * poll + 0.003;
    const double updated = period * std::floor(time / period);
    const double total = 1000 + joules_until(updated);
    if (domain.reading == EnergyDomain::Reading::kWatts) {
      // A real sensor's last digits vary.
      trace.add(time,
                (joules_until(updated) - joules_until(updated - period)) / period + updated / 1e3);
    } else {
      trace.add(time, domain.wrap_joules > 0 ? std::fmod(total, domain.wrap_joules) : total);
    }
  }
  return trace;
}

std::optional<double> watts_in(const EnergyTrace& trace, const std::vector<TimeSpan>& spans) {
  return trace.watts_during(spans);
}

TEST(EnergyTraceTest, CountsNothingOutsideTheSpanAndSurvivesWrapping) {
  for (const double wrap : {0.0, 37.0}) {
    const EnergyTrace trace = polled({.name = "", .wrap_joules = wrap}, 0.001);
    EXPECT_NEAR(watts_in(trace, {{2, 4}}).value(), 110, 0.5);
    EXPECT_NEAR(watts_in(trace, {{0.5, 2}}).value(), 10, 0.5);
    EXPECT_NEAR(watts_in(trace, {{2, 2.15}, {3, 3.15}}).value(), 110, 0.5);
  }
}

TEST(EnergyTraceTest, ASlowCounterGivesTheRightPowerOrNone) {
  for (const auto reading : {EnergyDomain::Reading::kJoules, EnergyDomain::Reading::kWatts}) {
    const EnergyTrace trace = polled({"", reading}, 0.1);
    EXPECT_NEAR(watts_in(trace, {{2.05, 2.95}}).value(), 110, 3);
    EXPECT_EQ(watts_in(trace, {{2.05, 2.25}}), std::nullopt);
    EXPECT_EQ(watts_in(polled({"", reading}, 1), {{2.1, 2.6}}), std::nullopt);
  }
}

TEST(EnergyTraceTest, AResetOrAStuckCounterIsNoEnergy) {
  EnergyTrace trace({.name = "", .wrap_joules = 262'143});
  for (int poll = 0; poll < 100; ++poll) trace.add(0.02 * poll, 1 + poll % 60);
  EXPECT_NEAR(watts_in(trace, {{0, 2}}).value(), 50, 1e-6);
  EnergyTrace stuck({""});
  for (int poll = 0; poll < 100; ++poll) stuck.add(0.02 * poll, 7);
  EXPECT_FALSE(stuck.is_alive());
}

class EnergyCountersTest : public testing::Test {
 protected:
  void add_file(const Path& path, const std::string& text) const {
    std::filesystem::create_directories((sysfs_ / path).parent_path());
    write_file_atomically(sysfs_ / path, text + "\n");
  }
  void add_zone(const std::string& folder, const std::string& name) const {
    add_file("class/powercap/" + folder + "/name", name);
    add_file("class/powercap/" + folder + "/energy_uj", "5000000");
  }
  void add_card(const std::string& bus, const std::string& driver,
                const std::map<std::string, std::string>& sensors) const {
    const Path folder = "class/hwmon/hwmon" + bus.substr(5, 2);
    add_file(folder / "name", driver);
    for (const auto& [sensor, value] : sensors) add_file(folder / sensor, value);
    add_file("devices/" + bus + "/vendor", "");
    std::filesystem::create_directory_symlink(sysfs_ / "devices" / bus, sysfs_ / folder / "device");
  }
  std::map<std::string, double> readings(const std::vector<Gpu>& gpus = {}) const {
    std::map<std::string, double> by_name;
    for (const EnergyDomain& domain : find_sysfs_counters(gpus, sysfs_).domains) {
      by_name[domain.name] += domain.read().value();
    }
    return by_name;
  }

 private:
  test::TemporaryFolder folder_;
  Path sysfs_ = folder_.path();
};

TEST_F(EnergyCountersTest, NoDomainLiesInsideAnother) {
  add_zone("intel-rapl:0", "package-0");
  add_zone("intel-rapl:0:0", "core");
  add_zone("intel-rapl:0:1", "dram");
  add_zone("intel-rapl:1", "psys");
  add_zone("intel-rapl-mmio:0", "package-0");
  add_card("0000:03:00.0", "xe", {{"energy1_input", "9000000"}, {"energy2_input", "6000000"}});
  add_card("0000:04:00.0", "amdgpu", {{"power1_average", "0"}, {"power1_input", "80000000"}});
  add_card("0000:05:00.0", "amdgpu", {{"power1_average", "0"}});
  add_card("0000:06:00.0", "nvme", {{"power1_input", "3000000"}});
  const std::map<std::string, double> expected{
      {"RAPL package-0", 5}, {"RAPL dram", 5}, {"xe 0000:03:00.0", 9}, {"amdgpu 0000:04:00.0", 80}};
  EXPECT_EQ(readings(), expected);
}

TEST_F(EnergyCountersTest, AnApusSensorReplacesItsPackage) {
  add_zone("intel-rapl:0", "package-0");
  add_card("0000:66:00.0", "amdgpu", {{"power1_input", "60000000"}});
  EXPECT_EQ(readings({{"AMD Radeon 8060S", 0, true, "0000:66:00.0"}}),
            (std::map<std::string, double>{{"amdgpu APU", 60}}));
}

TEST(EnergyResultsTest, DividePowerBySpeedAndLeaveOutShortRounds) {
  const std::vector<EnergySample> samples{{{100, 20, "a"}, 50}, {{std::nullopt, 20, "a"}, 50}};
  const std::vector<Result> results = energy_results({}, "tg8", samples);
  EXPECT_THAT(results.at(0).samples, testing::ElementsAre(2));
  EXPECT_DOUBLE_EQ(results[0].metrics.get(metric_key::kAboveIdle).value(), 1.6);
  EXPECT_EQ(results.at(1).value, 100);
  EXPECT_FALSE(slow_counter_warning(samples));
  EXPECT_TRUE(energy_results({}, "tg8", {samples[1]}).empty());
  EXPECT_TRUE(slow_counter_warning({samples[1]}));
}

}  // namespace
}  // namespace dyno
