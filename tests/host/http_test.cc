#include "base/net/http.h"

#include "base/net/retry_after.h"
#include "support/support.h"

namespace dyno::test {
namespace {

constexpr std::string_view kEchoedKey = R"(sk-A7/b+Q"x&z<9>~~??pL0w)";

TEST(RedactionTest, HidesAKeyUnderEscapes) {
  for (const std::string echo :
       {R"(sk-A7/b+Q"x&z<9>~~??pL0w)", "sk-A7%2Fb%2BQ%22x%26z%3C9%3E~~%3F%3FpL0w",
        "sk-A7%252fb%252bQ%2522x%2526z%253c9%253e~~%253f%253fpL0w",
        R"(sk-A7\/b+Q\"x\u0026z\u003c9\u003E~~??pL0w)", R"(sk-A7/b+Q\\\"x&z<9>~~??pL0w)",
        "sk-A7&#x2F;b&#43;Q&quot;x&amp;z&lt;9&gt;~~??pL0w",
        "736b2d41372f622b512278267a3c393e7e7e3f3f704c3077",
        "736B2D41372F622B512278267A3C393E7E7E3F3F704C3077", "c2stQTcvYitRIngmejw5Pn5%2BPz9wTDB3"}) {
    EXPECT_EQ(redacted("50% &bad: " + echo + ".", kEchoedKey), "50% &bad: [key].") << echo;
  }
}

TEST(RedactionTest, HidesAKeyInBase64AtEveryAlignment) {
  EXPECT_EQ(redacted("c2stQTcvYitRIngmejw5Pn5+Pz9wTDB3IQ==", kEchoedKey), "[key]IQ==");
  EXPECT_EQ(redacted("YXNrLUE3L2IrUSJ4Jno8OT5-fj8_cEwwdyE=", kEchoedKey), "YX[key]yE=");
  EXPECT_EQ(redacted("YWJzay1BNy9iK1EieCZ6PDk+fn4/P3BMMHch", kEchoedKey), "YWJ[key]ch");
  EXPECT_EQ(redacted("c2stQTcv\nYitRIngmejw5Pn5+Pz9wTDB3", kEchoedKey), "[key]\n[key]");
}

TEST(RedactionTest, HidesAKeyThatIsCutShortAndLeavesOrdinaryWords) {
  EXPECT_EQ(redacted(R"(bad sk-A7/b+Q"x&z<... given)", kEchoedKey), "bad [key]... given");
  EXPECT_EQ(redacted("bad sk-A7/b+", kEchoedKey), "bad [key]");
  EXPECT_EQ(redacted("a model is required", "sk-no-key-required"), "a model is required");
  EXPECT_EQ(redacted("78 x", "x"), "78 [key]");
  const HttpExchange answer{.request = {.url = "", .bearer = std::string(kEchoedKey)},
                            .status = 200,
                            .body = std::string(295, '.') + std::string(kEchoedKey)};
  EXPECT_THAT(answer.describe(), testing::EndsWith(".[key]"));
}

TEST(RetryAfterTest, ReadsSecondsOrADate) {
  constexpr int64_t kStartOf2026 = 1767225600;
  const std::string later = "Thu, 01 Jan 2026 00:00:30 GMT";
  EXPECT_EQ(requested_wait_seconds({" 7"}, 0), 7);
  EXPECT_EQ(requested_wait_seconds({"0"}, 0), 0);
  EXPECT_EQ(requested_wait_seconds({later}, kStartOf2026), 30);
  EXPECT_EQ(requested_wait_seconds({later}, kStartOf2026 + 99), 0);
  EXPECT_EQ(requested_wait_seconds({later, "", "Thu, 01 Jan 2026 00:00:28 GMT"}, 0), 2);
  for (const char* unusable : {"", "soon", "-3"}) {
    EXPECT_FALSE(requested_wait_seconds({unusable}, 0)) << unusable;
  }
}

TEST(RetryAfterTest, WaitsOnlyForQuotasThatAreUsedUp) {
  EXPECT_EQ(requested_wait_seconds({"", R"("api";r=0;t=55)"}, 0), 55);
  EXPECT_EQ(requested_wait_seconds({"", R"("day"; r=9; t=800, "burst"; t=4; r=0)"}, 0), 4);
  EXPECT_FALSE(requested_wait_seconds({"", R"("api";r=499;t=55)"}, 0));
}

}  // namespace
}  // namespace dyno::test
