#include "results/test_name.h"

#include <array>
#include <charconv>

namespace dyno {
namespace {

std::optional<SpeedTest> parse_speed_test(std::string_view name) {
  if (name.size() < 3) return std::nullopt;
  SpeedTest test{name.starts_with("pp") ? SpeedTest::Phase::kPrefill : SpeedTest::Phase::kDecode};
  std::from_chars(name.data() + 2, name.data() + name.size(), test.tokens);
  return test.name() == name ? std::optional(test) : std::nullopt;
}

}  // namespace

std::string_view name_of(FixedTest test) {
  static constexpr std::array kNames{
      "load",     "upload",         "first-forward", "memory",        "kv-cache",
      "context",  "bandwidth",      "fp32",          "fp16",          "fp16-tensor",
      "bf16",     "int8",           "empty-step",    "ttft",          "latency",
      "math",     "math-agreement", "perplexity",    "kl-divergence", "top-token-agreement",
      "start",    "cached-start",   "prefill",       "decode",        "throughput",
      "run",      "inter-token",    "goodput",       "cache-hits",    "draft-acceptance",
      "capacity", "turn",           "energy",        "power"};
  static_assert(kNames.size() == static_cast<size_t>(FixedTest::kOther));
  return kNames.at(static_cast<size_t>(test));
}

TestName TestName::parse(std::string_view name) {
  const size_t slash = name.find('/');
  if (const std::optional<SpeedTest> speed = parse_speed_test(name.substr(0, slash))) {
    if (slash == std::string_view::npos) return *speed;
    return {*speed, std::string(name.substr(slash + 1))};
  }
  TestName other;
  other.test_ = OpenEnum<FixedTest>::parse(name);
  return other;
}

std::string TestName::name() const {
  if (const SpeedTest* test = speed()) return test->name();
  if (const ProfiledOperation* part = profiled()) return part->test.name() + "/" + part->operation;
  return std::get<OpenEnum<FixedTest>>(test_).name();
}

bool TestName::is_prefill() const {
  return speed() != nullptr && speed()->is_prefill();
}

bool TestName::is_decode() const {
  return speed() != nullptr && !speed()->is_prefill();
}

}  // namespace dyno
