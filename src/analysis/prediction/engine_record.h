#pragma once

#include "analysis/prediction/calibration.h"
#include "analysis/prediction/hardware.h"

// What stored runs say about each engine on this machine.
namespace dyno {

// The value of --backend that would give this result again.
std::string engine_of(const Result& result);

class EngineRecord {
 public:
  // One that has never run.
  explicit EngineRecord(std::string engine) : engine_(std::move(engine)) {}

  const std::string& engine() const { return engine_; }
  std::string kind() const { return engine_.substr(0, engine_.find_first_of(":=")); }

  // The latest first.
  void add(const Result& result);

  // The last few results of this very work, the latest first.
  std::vector<const Result*> find_measured(const std::string& model, const SpeedTest& test,
                                           const Terms& work, bool on_cpu) const;

  // Null without a run of that phase on that kind of device.
  const Calibration* calibration(const HardwareDevice& device, SpeedTest::Phase phase) const;

 private:
  std::string engine_;
  std::vector<Result> results_;
  mutable std::map<std::pair<bool, SpeedTest::Phase>, std::optional<Calibration>> calibrations_;
};

// From this machine's speeds, the latest first. Only undisturbed ones count, of one sequence, on
// one device, and at the default number of threads.
std::vector<EngineRecord> gather_engine_records(const std::vector<Result>& results,
                                                int default_threads);

}  // namespace dyno
