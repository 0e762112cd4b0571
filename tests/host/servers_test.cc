#include <cmath>

#include "analysis/accuracy.h"
#include "backends/servers/address.h"
#include "backends/servers/reply_checks.h"
#include "support/support.h"

namespace dyno::test {
namespace {

TEST(AddressTest, ReadsOllamaHostAsOllamaDoes) {
  for (const auto& [host, url] :
       {std::pair{"", "http://127.0.0.1:11434"},
        {"0.0.0.0", "http://127.0.0.1:11434"},
        {" 'localhost' ", "http://localhost:11434"},
        {":56789", "http://127.0.0.1:56789"},
        {"127.0.0.1:99999", "http://127.0.0.1:11434"},
        {"::1", "http://[::1]:11434"},
        {"[::]:5", "http://[::1]:5"},
        {"http://box.example", "http://box.example:80"},
        {"https://box.example/ollama/", "https://box.example:443/ollama"}}) {
    EXPECT_EQ(ollama_url(host), url);
  }
  EXPECT_EQ(server_url("box.example:8000/v1/chat/completions"), "http://box.example:8000");
  EXPECT_FALSE(is_loopback_url("http://127.0.0.1.example"));
}

TEST(AddressTest, DiscoveryKeepsToLoopbackAndOllamaHost) {
  unsetenv("LLM_DYNO_SERVERS");
  setenv("OLLAMA_HOST", "box.example", 1);
  EXPECT_THAT(discovery_urls(), ElementsAre("http://box.example:11434", "http://127.0.0.1:8080",
                                            "http://127.0.0.1:9931", "http://127.0.0.1:8000",
                                            "http://127.0.0.1:1234"));
  setenv("LLM_DYNO_SERVERS", "none", 1);
  EXPECT_TRUE(discovery_urls().empty());
}

Reply reply_at(const std::vector<double>& text_times, double prompt_tokens,
               double generated_tokens) {
  Reply reply;
  reply.text_times = text_times;
  reply.end_time = text_times.back() + 1;
  reply.prompt_tokens = prompt_tokens;
  reply.generated_tokens = generated_tokens;
  return reply;
}

TEST(ReplyTest, CountsTokensFromUsageAndKeepsThePhasesApart) {
  const Reply speculative = reply_at({2, 2.5, 3}, 100, 41);
  EXPECT_DOUBLE_EQ(tokens_per_second({{SpeedTest::Phase::kDecode, 40}}, {speculative}, {}), 40);
  EXPECT_DOUBLE_EQ(tokens_per_second({{SpeedTest::Phase::kPrefill, 100}}, {speculative}, {}), 50);
}

TEST(ReplyTest, QueuedRequestsAreNoFasterThanOne) {
  const AskedWork asked{{SpeedTest::Phase::kDecode, 10, 0, 2}};
  EXPECT_DOUBLE_EQ(tokens_per_second(asked, {reply_at({1, 2}, 5, 11), reply_at({1, 2}, 5, 11)}, {}),
                   20);
  EXPECT_DOUBLE_EQ(tokens_per_second(asked, {reply_at({1, 2}, 5, 11), reply_at({2, 3}, 5, 11)}, {}),
                   10);
}

TEST(ReplyTest, AStreamThatWasHeldBackHasNoSpeed) {
  EXPECT_THAT(reply_fault({{SpeedTest::Phase::kDecode, 40}}, reply_at({2, 2.0001}, 5, 41), nullptr),
              HasSubstr("in one piece"));
}

TEST(ReplyTest, AllowsACachedTemplateAndOneTokenTooFew) {
  Reply reply = reply_at({1, 2}, 100, 10);
  reply.cached_tokens = 20;
  EXPECT_EQ(reply_fault({{SpeedTest::Phase::kPrefill, 100}, 20}, reply, nullptr), "");
  EXPECT_DOUBLE_EQ(tokens_per_second({{SpeedTest::Phase::kPrefill, 100}, 20}, {reply}, {}), 80);
  EXPECT_THAT(reply_fault({{SpeedTest::Phase::kPrefill, 100}, 2}, reply, nullptr),
              HasSubstr("cache"));
  EXPECT_EQ(reply_fault({{SpeedTest::Phase::kDecode, 10}}, reply, nullptr), "");
  EXPECT_THAT(reply_fault({{SpeedTest::Phase::kDecode, 11}}, reply, nullptr),
              HasSubstr("ended after"));
}

TEST(AccuracyTest, TellsWrongAnswersFromGarbage) {
  std::vector<std::string> replies(arithmetic_prompts().size(), " 1000\n");
  EXPECT_TRUE(ArithmeticSheet(replies).is_garbage());
  replies[0] = " 2\n3 + 3";
  replies[1] = "2 + 2 = 4.";
  EXPECT_FALSE(ArithmeticSheet(replies).is_garbage());
  EXPECT_EQ(ArithmeticSheet(replies).percent_right(), 10);
  std::fill(replies.begin() + 5, replies.end(), "GGGG");
  EXPECT_TRUE(ArithmeticSheet(replies).is_garbage());
}

TEST(AccuracyTest, GivesKnownPerplexitiesAndDivergences) {
  const protocol::Scored even{{1, 2}, {std::log(0.25)}, {7}, {std::log(0.5)}};
  protocol::Scored skewed{{1, 2}, {std::log(0.1)}, {7}, {std::log(0.9)}};
  EXPECT_DOUBLE_EQ(perplexity(even), 4);
  EXPECT_NEAR(divergence(even, even).value(), 0, 1e-12);
  EXPECT_NEAR(divergence(even, skewed).value(),
              0.5 * std::log(0.5 / 0.9) + 0.5 * std::log(0.5 / 0.1), 1e-12);
  skewed.tokens = {1, 3};
  EXPECT_FALSE(divergence(even, skewed));
}

}  // namespace
}  // namespace dyno::test
