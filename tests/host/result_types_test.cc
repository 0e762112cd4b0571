#include <gtest/gtest.h>

#include <nlohmann/json.hpp>

#include "results/result_json.h"

namespace dyno {
namespace {

TEST(TestName, KeepsEveryNameAsItWasWritten) {
  for (const char* name : {"pp512", "tg128", "tg8/lm/head", "pp512+tg128", "pp007", "tg", "load",
                           "", "pp99999999999", "matmul/q4_k-4096x4096-t1", "energy"}) {
    EXPECT_EQ(TestName::parse(name).name(), name);
  }
}

TEST(TestName, TellsASpeedTestFromNamesThatBeginLikeOne) {
  EXPECT_TRUE(TestName::parse("pp512").is_prefill());
  EXPECT_EQ(TestName::parse("tg128"), (SpeedTest{SpeedTest::Phase::kDecode, 128}));
  EXPECT_EQ(TestName::parse("kv-cache"), FixedTest::kKvCache);
  EXPECT_FALSE(TestName::parse("pp512+tg128").is_prefill());
  EXPECT_FALSE(TestName::parse("tg8/attention").is_decode());
  EXPECT_EQ(TestName::parse("tg8/attention").profiled()->operation, "attention");
}

TEST(TypedResult, WritesUnknownNamesBackUnchanged) {
  Json json = Result{};
  json.update({{"kind", "traffic"}, {"unit", "req/s"}, {"basis", "guessed"}, {"test", "goodput"}});
  json["warnings"].push_back({{"code", "new-code"}, {"message", "text"}});
  const Result read = json;
  EXPECT_EQ(Json(read), json);
  EXPECT_FALSE(read.warnings.at(0).rule().spoils_calibration);
}

TEST(TypedResult, KeepsAUsersLabelApartFromTheSavedBaseline) {
  for (const Role role : {Role::kSubject, Role::kSavedBaseline}) {
    EXPECT_EQ(Json(Result{.label = "baseline", .role = role}).get<Result>().role, role);
  }
}

TEST(TypedKeys, ReadANumberOfEitherTypeAndNothingElse) {
  const Properties settings{{"threads", 2.0}, {"parallel", "4"}, {"context", 1e300}, {"bytes", 8}};
  EXPECT_EQ(settings.get(setting_key::kThreads), 2);
  EXPECT_EQ(settings.get(metric_key::kBytes), 8.0);
  EXPECT_FALSE(settings.get(setting_key::kParallel));
  EXPECT_FALSE(settings.get(setting_key::kContext));
}

}  // namespace
}  // namespace dyno
