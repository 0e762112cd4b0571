// Each server is invented: it takes 1 ms for a prompt's token and 20 ms for a generated one, so the
// true speeds are 1000 and 50 tok/s however it streams or reports them.
#include "backends/servers/reply_timing.h"

#include "base/text.h"
#include "support/recording_reporter.h"
#include "support/support.h"

namespace dyno::test {
namespace {

using Quirk = std::function<void(Reply&)>;

Reply honest_reply(int prompt, int computed, int generated) {
  Reply reply;
  reply.text = "text";
  reply.asked_tokens = generated;
  reply.prompt_tokens = prompt;
  reply.generated_tokens = generated;
  for (int token = 0; token < generated; ++token) {
    reply.text_times.push_back(0.002 + 0.001 * computed + 0.02 * token);
  }
  reply.end_time = reply.text_times.back();
  return reply;
}

void report_times(Reply& reply) {
  reply.prefill_seconds = reply.text_times.front() - 0.002;
  if (reply.text_times.size() > 1) {
    reply.decode_seconds = reply.text_times.back() - reply.text_times.front();
  }
}

// Delays the replies, as a distant proxy would.
void add_latency(Reply& reply) {
  for (double& time : reply.text_times) time += 0.3;
  reply.end_time += 0.3;
}

// Asks for half of the work only when the judge wants it. Returns 0 tok/s for no figure.
ServerSpeed judged(const SpeedTest& test, const std::function<Reply(int tokens)>& ask,
                   const Reply& shortest = {}) {
  TimingEvidence evidence{test, {ask(test.tokens)}, {ask(0)}, {test.depth > 0 ? shortest : ask(0)}};
  evidence.step_seconds = 0.02;
  EXPECT_EQ(reply_fault({test}, evidence.timed[0]), "");
  auto judgement = judge_speed(evidence);
  if (const auto* doubt = std::get_if<Unconfirmed>(&judgement);
      doubt && doubt->half_may_settle_it) {
    evidence.half = {ask(test.tokens / 2)};
    judgement = judge_speed(evidence);
  }
  const auto* speed = std::get_if<ServerSpeed>(&judgement);
  return speed == nullptr ? ServerSpeed{} : *speed;
}

ServerSpeed decode_with(const Quirk& quirk, int tokens = 128) {
  return judged({SpeedTest::Phase::kDecode, tokens}, [&](int steps) {
    Reply reply = honest_reply(1, 1, steps + 1);
    quirk(reply);
    return reply;
  });
}

ServerSpeed prefill_with(const Quirk& quirk, int tokens = 2048) {
  return judged({SpeedTest::Phase::kPrefill, tokens}, [&](int count) {
    Reply reply = honest_reply(std::max(1, count), std::max(1, count), 1);
    quirk(reply);
    return reply;
  });
}

void expect_speed(const ServerSpeed& speed, double expected, RateSource source) {
  EXPECT_NEAR(speed.tokens_per_second, expected, 0.01 * expected);
  EXPECT_EQ(speed.source, source);
}

TEST(ReplyTimingTest, BelievesAServersClockThatOursBearsOut) {
  expect_speed(decode_with(report_times), 50, RateSource::kServerClock);
  expect_speed(prefill_with(report_times), 1000, RateSource::kServerClock);
  expect_speed(decode_with([](Reply&) {}), 50, RateSource::kStream);
  const Quirk held_up_once = [](Reply& reply) {
    report_times(reply);
    if (reply.asked_tokens == 9) add_latency(reply);
  };
  expect_speed(decode_with(held_up_once, 8), 50, RateSource::kServerClock);
}

TEST(ReplyTimingTest, OverrulesAClockInTheWrongUnitOrOfTheLastBatch) {
  for (const double factor : {1e-6, 1e-3, 0.25, 1e3}) {
    const Quirk misreport = [&](Reply& reply) {
      report_times(reply);
      reply.prefill_seconds = reply.prefill_seconds.value() * factor;
      if (reply.decode_seconds) *reply.decode_seconds *= factor;
    };
    expect_speed(decode_with(misreport), 50, RateSource::kStream);
    expect_speed(prefill_with(misreport), 1000, RateSource::kDifference);
  }
}

TEST(ReplyTimingTest, SeesThroughStreamsThatAreBundledHiddenOrReplayed) {
  const auto in_bursts = [](bool as_one_piece) {
    return [=](Reply& reply) {
      std::vector<double>& times = reply.text_times;
      for (size_t token = 0; token < times.size(); ++token) {
        times[token] = times[std::min(token / 24 * 24 + 23, times.size() - 1)];
      }
      if (as_one_piece) times.erase(std::unique(times.begin(), times.end()), times.end());
    };
  };
  const Quirk mostly_hidden = [](Reply& reply) {
    reply.text_times.erase(reply.text_times.begin(),
                           reply.text_times.begin() + std::ssize(reply.text_times) * 3 / 4);
  };
  const Quirk replayed = [](Reply& reply) {
    for (double& time : reply.text_times) time = reply.end_time += 0.0014;
  };
  const Quirk in_one_piece = [](Reply& reply) { reply.text_times = {reply.end_time}; };
  for (const int tokens : {32, 128}) {
    for (const Quirk& quirk :
         {Quirk(in_bursts(true)), Quirk(in_bursts(false)), mostly_hidden, replayed, in_one_piece}) {
      expect_speed(decode_with(quirk, tokens), 50, RateSource::kDifference);
    }
  }
}

TEST(ReplyTimingTest, TimesAReplayAtAnyPaceToItsFirstText) {
  const auto replay = [](double gap, int tokens_in_piece, int words) {
    return [=](Reply& reply) {
      reply.text_times.resize((reply.text_times.size() + tokens_in_piece - 1) / tokens_in_piece);
      for (double& time : reply.text_times) time = reply.end_time += gap * tokens_in_piece;
      reply.text = join(std::vector<std::string>(reply.asked_tokens * words / 4 + 1, "w"), " ");
    };
  };
  for (const double gap : {0.005, 0.0125, 0.04}) {
    expect_speed(decode_with(replay(gap, 1, 4)), 50, RateSource::kDifference);
    EXPECT_NEAR(decode_with(replay(gap, 4, 4)).tokens_per_second, 50, 1);
    EXPECT_EQ(decode_with(replay(gap, 4, 2)).tokens_per_second, 0) << "tokens may be unseen";
    const Quirk with_clock = [&](Reply& reply) {
      report_times(reply);
      replay(gap, 4, 2)(reply);
    };
    expect_speed(decode_with(with_clock), 50, RateSource::kServerClock);
  }
  const Quirk late_summary = [](Reply& reply) { reply.end_time += 0.005 * reply.asked_tokens; };
  expect_speed(decode_with(late_summary), 50, RateSource::kStream);
}

TEST(ReplyTimingTest, OverrulesAPrefillClockThatRunsLong) {
  const Quirk counts_waiting = [](Reply& reply) {
    add_latency(reply);
    report_times(reply);
  };
  expect_speed(prefill_with(counts_waiting, 512), 1000, RateSource::kDifference);
  const Quirk runs_fast = [](Reply& reply) {
    report_times(reply);
    reply.prefill_seconds = 1.5 * reply.prefill_seconds.value();
    add_latency(reply);
  };
  expect_speed(prefill_with(runs_fast, 512), 1000, RateSource::kDifference);
  const Quirk control_is_held_up = [](Reply& reply) {
    report_times(reply);
    if (reply.prompt_tokens == 1) add_latency(reply);
  };
  expect_speed(prefill_with(control_is_held_up, 512), 1000, RateSource::kServerClock);
}

TEST(ReplyTimingTest, TextThatComesBeforeThePromptHasRunIsNotTheFirstToken) {
  Batch replies{honest_reply(500, 500, 1), honest_reply(500, 500, 9)};
  for (Reply& reply : replies) reply.text_times.insert(reply.text_times.begin(), 0.001);
  drop_preamble(replies, Reply(replies[0]));
  for (const Reply& reply : replies) EXPECT_DOUBLE_EQ(reply.first_text_time(), 0.502);
  EXPECT_EQ(replies[1].text_times.size(), 9U);
}

TEST(ReplyTimingTest, LeavesLatencyOutOfAPrefill) {
  expect_speed(prefill_with(add_latency, 512), 1000, RateSource::kDifference);
  EXPECT_EQ(prefill_with(add_latency, 16).tokens_per_second, 0) << "it is lost in the latency";
}

TEST(ReplyTimingTest, GivesNoFigureWhereTimeDoesNotGrowWithTheWork) {
  const Quirk fixed_delay = [](Reply& reply) {
    reply.end_time = reply.asked_tokens > 1 ? 2 : 0.01;
    reply.text_times = {reply.end_time};
  };
  EXPECT_EQ(decode_with(fixed_delay).tokens_per_second, 0);
}

TEST(ReplyTimingTest, ChecksACountAgainstWhatWasAskedAndWhatArrived) {
  const Quirk inflated = [](Reply& reply) { reply.generated_tokens = 10 * reply.asked_tokens; };
  expect_speed(decode_with(inflated), 50, RateSource::kStream);
  const Quirk stops_unsaid = [](Reply& reply) {
    reply.text_times.resize(std::min<size_t>(110, reply.text_times.size()));
    reply.end_time = reply.text_times.back();
  };
  EXPECT_EQ(decode_with(stops_unsaid).tokens_per_second, 0);
  Reply reply = honest_reply(1, 1, 300);
  reply.asked_tokens = 129;
  EXPECT_EQ(generated_count(reply), 300) << "the limit was ignored";
  reply.text_times.resize(7);
  EXPECT_THAT(basic_fault(reply), HasSubstr("counted 300 tokens where 129 were asked"));
  EXPECT_THAT(reply_fault({{SpeedTest::Phase::kPrefill, 100}}, honest_reply(900, 100, 1)),
              HasSubstr("counted 900 tokens in a prompt of about 100"));
}

TEST(ReplyTimingTest, TimesTheTokensThatRanWhenACacheKeepsWholeBlocksOrNothing) {
  for (const int kept : {1024, 528, 0}) {
    for (const bool says_so : {true, false}) {
      const auto ask = [&](int tokens) {
        const int prompt = 1025 + tokens;
        const int cached = kept == 1024 && tokens > 0 ? 1025 : kept;
        Reply reply = honest_reply(prompt, prompt - cached, 1);
        report_times(reply);
        if (says_so) reply.cached_tokens = cached;
        return reply;
      };
      EXPECT_NEAR(judged({SpeedTest::Phase::kPrefill, 512, 1024}, ask, honest_reply(1, 1, 1))
                      .tokens_per_second,
                  1000, 10)
          << kept << " tokens kept, and it says so: " << says_so;
    }
  }
}

TEST(ReplyTimingTest, QueuedRequestsAreNoFasterThanOne) {
  const auto speed_of = [](bool is_queued) {
    const auto pair_of = [&](int tokens) {
      Batch both(2, honest_reply(1, 1, tokens));
      const double wait = is_queued ? both[0].end_time : 0;
      for (double& time : both[1].text_times) time += wait;
      both[1].end_time += wait;
      return both;
    };
    return std::get<ServerSpeed>(
               judge_speed({{SpeedTest::Phase::kDecode, 64, 0, 2}, pair_of(65), pair_of(1)}))
        .tokens_per_second;
  };
  EXPECT_NEAR(speed_of(false), 100, 1);
  EXPECT_NEAR(speed_of(true), 50, 1);
}

TEST(ReplyTimingTest, ASpaceThatComesBeforeThePromptHasRunIsNoToken) {
  RecordingReporter reporter;
  const auto api = make_openai_api("", {.named = false, .reporter = reporter});
  for (const int tokens : {1, 2}) {
    ReplyStream stream = api->open_stream();
    stream.add("data: {\"choices\": [{\"text\": \" \"}]}\n", 0.001);
    for (int token = 0; token < tokens; ++token) {
      stream.add("data: {\"choices\": [{\"text\": \"a\"}]}\n", 0.5 + token);
    }
    stream.add(
        fmt::format("data: {{\"usage\": {{\"completion_tokens\": {}}}}}\ndata: [DONE]\n", tokens),
        3);
    EXPECT_EQ(stream.finish("").first_text_time(), 0.5);
  }
}

}  // namespace
}  // namespace dyno::test
