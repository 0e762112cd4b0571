// A backend that llm-dyno does not have. tests/commands/test_added_backend.py runs a program made
// of llm-dyno and this one file, to show that a new backend needs no edit anywhere else.
#include "backends/registry.h"
#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

constexpr Key<std::string> kPace{"pace"};

// It decodes at the speed that follows its '=', and runs prompts ten times as fast.
class PacedBackend final : public Backend {
 public:
  explicit PacedBackend(const BackendSpec& spec) : Backend(spec), pace_(spec.value.value_or("5")) {}

  Properties settings() const override { return {{kPace.name, pace_}}; }

  void prepare(const ModelSource& /*source*/, const Deadline& /*deadline*/) override {
    if (!parse_integer(pace_)) throw Unavailable("'{}' is no pace.", pace_);
  }

  Round run_round(const Workload& workload, const Deadline& /*deadline*/) override {
    const auto pace = static_cast<double>(parse_integer(pace_).value_or(0));
    Round round;
    round.device = "Metronome";
    for (const SpeedTest& test : workload.tests()) {
      round.tokens_per_second.emplace_back(test.is_prefill() ? 10 * pace : pace);
    }
    return round;
  }

 private:
  std::string pace_;
};

const BackendRegistration kPacedKind({
    .name = "paced",
    .syntax = "paced[=SPEED]",
    .value_key = kPace,
    .make = [](const BackendSpec& spec, const BackendContext& /*context*/)
        -> std::unique_ptr<Backend> { return std::make_unique<PacedBackend>(spec); },
});

}  // namespace
}  // namespace dyno
