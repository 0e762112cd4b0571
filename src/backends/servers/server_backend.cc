// Runs the speed tests on a server, whatever its wire format.
#include <algorithm>
#include <random>

#include "backends/servers/address.h"
#include "backends/servers/test_requests.h"
#include "base/error.h"
#include "base/os/interrupt.h"

namespace dyno {
namespace {

constexpr int kShortCalibrationWords = 8;
constexpr int kLongCalibrationWords = 40;
constexpr double kCountLagSeconds = 0.1;

// Undoes ServerApi::begin() when it goes out of scope, which may unload the model.
class LoadedModel {
 public:
  explicit LoadedModel(ServerApi& api) : api_(api) {}
  LoadedModel(const LoadedModel&) = delete;
  LoadedModel& operator=(const LoadedModel&) = delete;
  ~LoadedModel() { api_.end(); }

 private:
  ServerApi& api_;
};

class ServedChat final : public ChatSession {
 public:
  ServedChat(ServerApi& api, const Workload& workload, const Deadline& deadline)
      : api_(api), loaded_(api), setup_(api.begin(workload, deadline)) {}

  ServerApi& api() override { return api_; }
  ServerRoom room() const override { return api_.room(); }
  Round setup() const override { return setup_; }

 private:
  ServerApi& api_;
  LoadedModel loaded_;
  Round setup_;
};

class ServerBackend final : public Backend {
 public:
  ServerBackend(BackendSpec spec, std::unique_ptr<ServerApi> api)
      : Backend(std::move(spec)),
        api_(std::move(api)),
        writer_(uint64_t{std::random_device()()} << 32 | std::random_device()()) {}

  Properties settings() const override { return {{setting_key::kUrl.name, api_->url()}}; }
  Workers workers() override {
    return {is_loopback_url(api_->url()) ? Workers::Kind::kLocalServer : Workers::Kind::kRemote,
            port_of(api_->url()),
            [this] { return std::exchange(saw_other_clients_, false) || works_for_others(); }};
  }
  std::vector<std::string> served_models(const Deadline& deadline) override {
    return api_->list_models(deadline);
  }
  void prepare(const ModelSource& source, const Deadline& deadline) override {
    api_->find_model(source, deadline);
  }

  Round run_round(const Workload& workload, const Deadline& deadline) override {
    if (!workload.lora.empty()) {
      throw Unavailable(
          "a server cannot be given an adapter. Start it with one, and leave out --lora.");
    }
    const LoadedModel loaded(*api_);
    Round round = api_->begin(workload, deadline);
    if (workload.kv_type != TensorType::kF16) {
      round.warnings.push_back({WarningCode::kServerSettings,
                                "--kv-type does not reach a server, which keeps the KV cache that "
                                "it was started with."});
    }
    warm_up(deadline);
    for (const SpeedTest& test : workload.tests()) {
      RequestLog& log = round.requests.emplace_back();
      std::optional<double>& speed = round.tokens_per_second.emplace_back();
      for (int attempt = 0; attempt < TestRequests::kAttempts && !speed; ++attempt) {
        speed = TestRequests(*api_, writer_, test, attempt, step_seconds_, deadline).measure(log);
      }
      if (speed) round.timed_spans[round.requests.size() - 1] = {log.timed_span};
      saw_other_clients_ = saw_other_clients_ || works_for_others();
    }
    return round;
  }

  std::unique_ptr<ChatSession> open_chat(const Workload& workload,
                                         const Deadline& deadline) override {
    return std::make_unique<ServedChat>(*api_, workload, deadline);
  }

  std::vector<std::string> complete(const Workload& workload,
                                    const std::vector<std::string>& prompts, int max_tokens,
                                    const Deadline& deadline) override {
    const LoadedModel loaded(*api_);
    api_->begin(workload, deadline);
    std::vector<std::string> texts;
    texts.reserve(prompts.size());
    for (const std::string& text : prompts) {
      texts.push_back(
          ask_until_understood(
              [&] { return Prompt{.text = text, .max_tokens = max_tokens, .ignores_eos = false}; },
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
      if (!api_->adapt(reply) && ++failures == TestRequests::kAttempts) {
        throw Error("{}", reply.failure);
      }
    }
  }

  // Warms the server up on text that no test uses. The first call also learns how it counts tokens.
  void warm_up(const Deadline& deadline) {
    const auto count_for = [&](int length) {
      const Reply reply = ask_until_understood(
          [&] {
            Prompt prompt = writer_.fresh(length, api_->vocabulary());
            prompt.max_tokens = 2;
            prompt.ignores_eos = false;
            return prompt;
          },
          deadline);
      step_seconds_ =
          std::min(reply.end_time,
                   reply.decode_seconds.value_or(reply.last_text_time() - reply.first_text_time()));
      return reply.prompt_tokens;
    };
    const std::optional<double> short_count = count_for(kShortCalibrationWords);
    if (std::exchange(calibrated_, true) || api_->vocabulary() > 0 || !short_count) return;
    if (const auto long_count = count_for(kLongCalibrationWords)) {
      writer_.calibrate(kShortCalibrationWords, *short_count, kLongCalibrationWords, *long_count);
    }
  }

  // A server's count of running requests may lag a moment behind the end of ours.
  bool works_for_others() {
    if (!api_->is_working()) return false;
    pause_for(kCountLagSeconds);
    return api_->is_working();
  }

  std::unique_ptr<ServerApi> api_;
  PromptWriter writer_;
  double step_seconds_ = 0;
  bool calibrated_ = false;
  bool saw_other_clients_ = false;
};

}  // namespace

std::unique_ptr<Backend> make_server_backend(const BackendSpec& spec,
                                             std::unique_ptr<ServerApi> api) {
  return std::make_unique<ServerBackend>(spec, std::move(api));
}

}  // namespace dyno
