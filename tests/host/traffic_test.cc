#include <gmock/gmock.h>

#include <set>

#include "backends/llama_server/command.h"
#include "backends/llama_server/dialect.h"
#include "base/text.h"
#include "commands/traffic/capacity.h"
#include "commands/traffic/load_record.h"
#include "commands/traffic/sizing.h"

namespace dyno::traffic {
namespace {

using testing::HasSubstr;

// A reply of eleven tokens.
SentRequest answered(double due, double ttft, double step = 0.1) {
  SentRequest request{.reply = {.sent_at = due, .generated_tokens = 11, .asked_tokens = 11}};
  for (int token = 0; token < 11; ++token) request.reply.text_times.push_back(ttft + token * step);
  request.reply.end_time = request.reply.text_times.back();
  return request;
}

Figures figures_of(const std::vector<SentRequest>& requests, const Limits& limits = {}) {
  Figures figures;
  figures.add({requests, {0, 10}}, limits, 0.001);
  return figures;
}

TEST(TrafficFiguresTest, AFailureCountsAgainstTheLimitsAndInNoTime) {
  const Figures figures = figures_of(
      {answered(0, 1), answered(0, 3), answered(0, 1, 0.5), {.reply = {.failure = "HTTP 500"}}},
      {.max_ttft_seconds = 2, .min_speed = 5});
  EXPECT_EQ(std::tuple(figures.requests, figures.failed, figures.slow_to_start,
                       figures.slow_to_write, figures.good),
            std::tuple(4, 1, 1, 1, 1));
  EXPECT_THAT(figures.first_ttft_ms, testing::ElementsAre(1000, 3000, 1000));
  EXPECT_NEAR(figures.speeds.front(), 10, 1e-9);
}

TEST(TrafficFiguresTest, AQueueCountsAgainstASpeedThatIsTheOnlyLimit) {
  SentRequest queued = answered(0, 30);
  queued.reply.prefill_seconds = 1;
  EXPECT_EQ(figures_of({queued}, {.min_speed = 5}).good, 0);
  queued.reply.prefill_seconds = 30;
  EXPECT_EQ(figures_of({queued}, {.min_speed = 5}).good, 1);
}

TEST(TrafficFiguresTest, ALostCacheCostsItsShareOfThePrefill) {
  SentRequest later = answered(0, 2);
  later.turn = 1;
  later.reusable_tokens = 1500;
  later.reply.prompt_tokens = 2000;
  later.reply.cached_tokens = 1490;
  EXPECT_EQ(figures_of({later}).cache_loss.turns, 0);
  later.reply.cached_tokens = 1000;
  EXPECT_EQ(figures_of({later}).cache_loss.seconds, 1);
  later.reply.cached_tokens.reset();
  EXPECT_TRUE(figures_of({later}).cache_loss.is_inferred);
  EXPECT_EQ(figures_of({later, answered(1, 1)}).cache_loss.turns, 0);  // It may have queued.
}

TEST(TrafficFiguresTest, PhasesComeOnlyFromRequestsThatRanAlone) {
  const Figures figures = figures_of({answered(0, 1), answered(3, 1), answered(4, 1)});
  ASSERT_EQ(figures.decode.spans.size(), 1);
  EXPECT_NEAR(figures.decode.tokens_per_second(), 10, 1e-9);
}

TEST(TrafficFiguresTest, APercentileNeedsTwoRequestsBeyondIt) {
  EXPECT_FALSE(supported_quantile(std::vector<double>(19), 0.9));
  EXPECT_TRUE(supported_quantile(std::vector<double>(20), 0.9));
  EXPECT_FALSE(supported_quantile(std::vector<double>(199), 0.99));
  EXPECT_TRUE(supported_quantile(std::vector<double>(200), 0.99));
}

TEST(TrafficFiguresTest, TheKneeIsWhereThroughputStopsPayingForTheWait) {
  BackendRecord record;
  for (const int users : {1, 2, 4, 8}) {
    record.loads[Load::of_users(users)].pooled =
        figures_of(std::vector(std::min(users, 4), answered(0, users > 4 ? 3 : 1)));
    EXPECT_EQ(find_knee(record), users == 8 ? std::optional(Load::of_users(4)) : std::nullopt);
  }
}

TEST(CapacityTest, FindsEveryAnswerAndDoesNotBelieveALuckyProbe) {
  for (int truth = 0; truth < 40; ++truth) {
    const auto holds = [&](int users) { return users <= truth; };
    const CapacityFinding found = search_capacity({holds, holds, [] { return true; }}, 1024);
    EXPECT_EQ(std::pair(found.users, found.is_lower_bound), std::pair(truth, false));
    const auto lucky = [&](int users) { return users <= truth + 1; };
    EXPECT_LE(search_capacity({lucky, holds, [] { return true; }}, 1024).users, truth);
  }
  const auto always = [](int /*users*/) { return true; };
  EXPECT_TRUE(search_capacity({always, always, [] { return false; }}, 1024).is_lower_bound);
  EXPECT_EQ(search_capacity({always, always, [] { return true; }}, 100).users, 100);
}

TEST(ScenarioTest, ConversationsFillTheirSizeAndShareOnlyASystemPrompt) {
  for (const char* name : {"chat", "agent", "code", "summarize"}) {
    const std::unique_ptr<Scenario> scenario = find_scenario(name);
    for (const int context : {scenario->min_context({}), scenario->full_context(3)}) {
      const ConversationSize size{context};
      std::set<std::string> openings;
      std::set<std::string> questions;
      for (int index = 0; index < 8; ++index) {
        const Conversation conversation = scenario->write(size, {7, index});
        double tokens = 0;
        for (const Turn& turn : conversation.turns) {
          tokens += size.tokens_of(turn.messages) + turn.max_tokens;
          EXPECT_EQ(to_text(turn.messages.back()["content"]).find("{{"), std::string::npos);
        }
        EXPECT_THAT(tokens / context, testing::AllOf(testing::Gt(0.7), testing::Lt(1.05))) << name;
        openings.insert(to_text(conversation.turns[0].messages.front()));
        questions.insert(text_in(conversation.turns[0].messages.back(), "content").substr(0, 14));
      }
      EXPECT_EQ(questions.size(), 8) << name;
      EXPECT_EQ(openings.size(), scenario->write(size, {}).turns.size() > 1 ? 1 : 8) << name;
    }
  }
}

TEST(TrialSizerTest, FitsTheServerAndTheTimeUnlessALengthIsAskedFor) {
  const std::unique_ptr<Scenario> agent = find_scenario("agent");
  const Pilot pilot{0.001, 0.01, 3, {8192}};
  EXPECT_THAT(TrialSizer(*agent, pilot, {}, {1000}).shortening(), HasSubstr("server's context"));
  EXPECT_LT(TrialSizer(*agent, pilot, {4, 2048}, {1000}).size().context, 2048);
  const TrialSizer hurried(*agent, pilot, {}, {5});
  EXPECT_THAT(hurried.shortening(), HasSubstr("the time"));
  EXPECT_THAT(hurried.size().context, testing::AllOf(testing::Gt(1000), testing::Lt(4000)));
  EXPECT_EQ(TrialSizer(*agent, pilot, {.context = 7000}, {5}).size().context, 7000);
  EXPECT_THROW(TrialSizer(*agent, pilot, {.context = 9000}, {5}), Unavailable);
}

TEST(LlamaServerDialectTest, SpellsADraftAsEachBuildDoes) {
  const EngineSettings draft{{"speculation", "draft"},
                             {"draft_model", "/a/b.gguf"},
                             {"draft_tokens", "8"},
                             {"draft_threshold", "0.5"}};
  const std::pair<const char*, const char*> builds[] = {
      {"--spec-draft-model, -md FNAME\n--spec-draft-n-max N\n--spec-draft-p-min P\n"
       "--draft, --draft-max N   the argument has been removed\n--spec-type none,draft-simple\n",
       "-md /a/b.gguf --spec-type draft-simple --spec-draft-n-max 8 --spec-draft-p-min 0.5"},
      {"-md, --model-draft FNAME\n--draft, --draft-max N\n--draft-p-min P\n"
       "--spec-type [none|ngram-mod]  used when no draft model is given\n",
       "-md /a/b.gguf --draft-max 8 --draft-p-min 0.5"},
      {"  -md,  --model-draft FNAME\n         --spec-type SPEC[:k=v,...]  a stage\n"
       "                                  types: none, draft, mtp\n",
       "-md /a/b.gguf --spec-type draft:n_max=8,p_min=0.5"}};
  for (const auto& [help, flags] : builds) {
    const LlamaServerDialect dialect(help);
    EXPECT_THAT(dialect.speculations(), testing::Contains(Speculation::kDraft));
    EXPECT_EQ(join(dialect.arguments(draft), " "), flags);
  }
  EXPECT_FALSE(LlamaServerDialect(builds[0].first).has_flag("--draft-max"));
}

TEST(LlamaServerCommandTest, RefusesWhatCouldNotBeKeptPrivateOrStopped) {
  for (const char* text : {"llama-server --host 0.0.0.0", "-hf own/model", "ssh box llama-server",
                           "docker run image", "sudo llama-server", "llama-server --api_key k"}) {
    EXPECT_THROW(LlamaServerCommand{text}, UsageError) << text;
  }
  const LlamaServerCommand boxed("toolbox run -c box llama-server -t 2 -t 3");
  EXPECT_FALSE(boxed.sets({"-c"}));
  EXPECT_EQ(boxed.value_of({"-t"}), "3");
  EXPECT_THAT(boxed.with({}).words, testing::Contains("llm-dyno-supervisor"));
}

}  // namespace
}  // namespace dyno::traffic
