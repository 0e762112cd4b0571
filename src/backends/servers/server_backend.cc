// Runs the speed tests on a server, whatever its wire format.
#include <algorithm>
#include <random>

#include "backends/servers/prompt_writer.h"
#include "backends/servers/reply_checks.h"
#include "base/error.h"

namespace dyno {
namespace {

constexpr int kAttemptsPerTest = 3;
constexpr int kShortCalibration = 8;
constexpr int kLongCalibration = 40;

// The model is loaded for as long as this lives.
class ServerVisit {
 public:
  explicit ServerVisit(ServerApi& api) : api_(api) {}
  ServerVisit(const ServerVisit&) = delete;
  ServerVisit& operator=(const ServerVisit&) = delete;
  ~ServerVisit() { api_.end(); }

 private:
  ServerApi& api_;
};

class ServerBackend final : public Backend {
 public:
  ServerBackend(std::string kind, std::unique_ptr<ServerApi> api)
      : kind_(std::move(kind)),
        api_(std::move(api)),
        writer_(uint64_t{std::random_device()()} << 32 | std::random_device()()) {}

  std::string kind() const override { return kind_; }
  Properties settings() const override { return {{"url", api_->url()}}; }
  bool is_server() const override { return true; }
  void prepare(const ModelSource& source, const Deadline& deadline) override {
    api_->find_model(source, deadline);
  }

  Round run_round(const Workload& workload, const Deadline& deadline) override {
    if (!workload.lora.empty()) {
      throw Unavailable(
          "a server cannot be given an adapter. Start it with one, and leave out --lora.");
    }
    const ServerVisit visit(*api_);
    Round round = api_->begin(workload, deadline);
    if (workload.kv_type != TensorType::kF16) {
      round.warnings.push_back({"server-settings",
                                "--kv-type does not reach a server, which keeps the KV cache that "
                                "it was started with."});
    }
    warm_up(deadline);
    for (const SpeedTest& test : workload.tests()) {
      RequestLog& log = round.requests.emplace_back();
      std::optional<double>& speed = round.tokens_per_second.emplace_back();
      for (int attempt = 0; attempt < kAttemptsPerTest && !speed; ++attempt) {
        speed = attempt_test(test, attempt, log, deadline);
      }
    }
    return round;
  }

  std::vector<std::string> complete(const Workload& workload,
                                    const std::vector<std::string>& prompts, int most_tokens,
                                    const Deadline& deadline) override {
    const ServerVisit visit(*api_);
    api_->begin(workload, deadline);
    std::vector<std::string> texts;
    texts.reserve(prompts.size());
    for (const std::string& text : prompts) {
      texts.push_back(
          ask_until_understood(
              [&] { return Prompt{.text = text, .most_tokens = most_tokens, .runs_on = false}; },
              deadline)
              .text);
      // A chat model may well spend a short answer's tokens on thinking.
      if (!api_->continues_plain_text()) {
        throw Unavailable("this server only chats, and the sums are plain text.");
      }
    }
    return texts;
  }

 private:
  template <class MakePrompt>
  Reply ask_until_understood(MakePrompt make_prompt, const Deadline& deadline) {
    for (int failures = 0;;) {
      Reply reply = api_->ask({make_prompt()}, deadline).front();
      if (reply.failure.empty()) return reply;
      if (!api_->adapt(reply) && ++failures == kAttemptsPerTest) throw Error("{}", reply.failure);
    }
  }

  // On other text than any test's. The first time, it also learns how the server counts.
  void warm_up(const Deadline& deadline) {
    const auto count_for = [&](int length) {
      return ask_until_understood(
                 [&] {
                   Prompt prompt = writer_.fresh(length, api_->vocabulary());
                   prompt.most_tokens = 2;
                   prompt.runs_on = false;
                   return prompt;
                 },
                 deadline)
          .prompt_tokens;
    };
    const std::optional<double> short_count = count_for(kShortCalibration);
    if (std::exchange(calibrated_, true) || api_->vocabulary() > 0 || !short_count) return;
    if (const auto long_count = count_for(kLongCalibration)) {
      writer_.calibrate(kShortCalibration, *short_count, kLongCalibration, *long_count);
    }
  }

  std::optional<double> attempt_test(const SpeedTest& test, int attempt, RequestLog& log,
                                     const Deadline& deadline) {
    const int vocabulary = api_->vocabulary();
    const int new_tokens = test.is_prefill() ? test.tokens : 1;
    std::vector<Prompt> prompts(static_cast<size_t>(test.parallel));
    for (Prompt& prompt : prompts) {
      prompt = writer_.fresh(test.depth > 0 ? test.depth : new_tokens, vocabulary);
      prompt.may_use_cache = test.depth > 0;
    }
    const std::vector<Reply> prefixes =
        test.depth > 0 ? api_->ask(prompts, deadline) : std::vector<Reply>();
    for (Prompt& prompt : prompts) {
      if (test.depth > 0) prompt = writer_.extended(prompt, new_tokens, vocabulary);
      if (test.is_prefill()) continue;
      PromptWriter::add_counting(prompt);
      prompt.most_tokens = test.tokens + 1;
      // Some models break when they are made to run past their end.
      prompt.runs_on = attempt + 1 < kAttemptsPerTest;
    }
    const std::vector<Reply> replies = api_->ask(prompts, deadline);
    const AskedWork asked{test, writer_.overhead_tokens()};
    for (size_t index = 0; index < replies.size(); ++index) {
      std::string fault =
          reply_fault(asked, replies[index], prefixes.empty() ? nullptr : &prefixes[index]);
      if (fault.empty()) continue;
      if (!replies[index].failure.empty()) api_->adapt(replies[index]);
      log.faults.push_back(std::move(fault));
      return std::nullopt;
    }
    for (const Reply& reply : replies) {
      log.first_token_ms.push_back(1e3 * reply.first_text_time());
      log.total_ms.push_back(1e3 * reply.end_time);
      for (size_t piece = 1; piece < reply.text_times.size(); ++piece) {
        log.gaps_ms.push_back(1e3 * (reply.text_times[piece] - reply.text_times[piece - 1]));
      }
      log.prompt_tokens = reply.prompt_tokens;
      log.were_queued |= !test.is_prefill() &&
                         std::any_of(replies.begin(), replies.end(), [&](const Reply& other) {
                           return other.end_time < reply.first_text_time();
                         });
      log.counts_are_estimates |= !reply.generated_tokens;
    }
    return tokens_per_second(asked, replies, prefixes);
  }

  std::string kind_;
  std::unique_ptr<ServerApi> api_;
  PromptWriter writer_;
  bool calibrated_ = false;
};

}  // namespace

std::unique_ptr<Backend> make_server_backend(const std::string& kind,
                                             std::unique_ptr<ServerApi> api) {
  return std::make_unique<ServerBackend>(kind, std::move(api));
}

}  // namespace dyno
