#include "backends/backend.h"

#include <algorithm>

#include "base/error.h"

namespace dyno {

std::vector<SpeedTest> Workload::tests() const {
  std::vector<SpeedTest> all;
  for (const int parallel : parallels) {
    for (const int depth : depths) {
      for (const int size : prompt_sizes) {
        all.push_back({SpeedTest::Phase::kPrefill, size, depth, parallel});
      }
      for (const int size : generation_sizes) {
        all.push_back({SpeedTest::Phase::kDecode, size, depth, parallel});
      }
    }
  }
  return all;
}

int Workload::context() const {
  int largest = std::max(1, chat_context);
  for (const SpeedTest& test : tests()) largest = std::max(largest, test.depth + test.tokens);
  return largest;
}

int Workload::sequences() const {
  return *std::max_element(parallels.begin(), parallels.end());
}

std::unique_ptr<ChatSession> Backend::open_chat(const Workload& /*workload*/,
                                                const Deadline& /*deadline*/) {
  throw Unavailable("{} is no server. Use llama-server, ollama or openai=URL.", kind());
}

std::vector<std::string> Backend::complete(const Workload& /*workload*/,
                                           const std::vector<std::string>& /*prompts*/,
                                           int /*max_tokens*/, const Deadline& /*deadline*/) {
  throw Unavailable("{} prints no text, so its answers cannot be checked. Use --backend llama.",
                    kind());
}

protocol::Scored Backend::score(const Workload& /*workload*/, const protocol::Score& /*request*/,
                                const Deadline& /*deadline*/) {
  throw Unavailable("{} gives no logits, so it has no perplexity.", kind());
}

}  // namespace dyno
