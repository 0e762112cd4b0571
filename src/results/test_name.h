#pragma once

#include <optional>
#include <string>
#include <variant>

#include "results/open_enum.h"
#include "results/speed_test.h"

namespace dyno {

// These tests have names that carry no size.
enum class FixedTest {
  kLoad,
  kUpload,
  kFirstForward,
  kMemory,
  kKvCache,
  kContext,
  kBandwidth,
  kFp32,
  kFp16,
  kFp16Tensor,
  kBf16,
  kInt8,
  kEmptyStep,
  kTtft,
  kLatency,
  kMath,
  kMathAgreement,
  kPerplexity,
  kKlDivergence,
  kTopTokenAgreement,
  kStart,
  kCachedStart,
  kPrefill,
  kDecode,
  kThroughput,
  kRun,
  kInterToken,
  kGoodput,
  kCacheHits,
  kDraftAcceptance,
  kCapacity,
  kTurn,
  kEnergy,
  kPower,
  kOther
};

std::string_view name_of(FixedTest test);

// One operation's part of a speed test, as in "tg128/attention".
struct ProfiledOperation {
  SpeedTest test;
  std::string operation;

  bool operator==(const ProfiledOperation&) const = default;
};

// This says what a result measured. The depth and the number of parallel sequences are not part of
// the name; the result holds them.
class TestName {
 public:
  TestName() = default;
  TestName(FixedTest test) : test_(test) {}
  TestName(const SpeedTest& test) : test_(SpeedTest{test.phase, test.tokens}) {}
  TestName(const SpeedTest& test, std::string operation)
      : test_(ProfiledOperation{{test.phase, test.tokens}, std::move(operation)}) {}

  // Any other name, such as a kernel case's or another tool's, is kept as it is.
  static TestName parse(std::string_view name);

  std::string name() const;

  // These two are true only of "ppN" and of "tgN".
  bool is_prefill() const;
  bool is_decode() const;

  // These two give null for any other sort of test.
  const SpeedTest* speed() const { return std::get_if<SpeedTest>(&test_); }
  const ProfiledOperation* profiled() const { return std::get_if<ProfiledOperation>(&test_); }

  bool operator==(const TestName&) const = default;
  bool operator<(const TestName& other) const { return name() < other.name(); }

 private:
  std::variant<OpenEnum<FixedTest>, SpeedTest, ProfiledOperation> test_;
};

}  // namespace dyno

template <>
struct fmt::formatter<dyno::TestName> : dyno::NameFormatter {};
