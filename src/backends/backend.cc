#include "backends/backend.h"

#include <algorithm>

#include "backends/registry.h"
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
  int most = 1;
  for (const SpeedTest& test : tests()) most = std::max(most, test.depth + test.tokens);
  return most;
}

int Workload::sequences() const {
  return *std::max_element(parallels.begin(), parallels.end());
}

std::vector<std::string> Backend::complete(const Workload& /*workload*/,
                                           const std::vector<std::string>& /*prompts*/,
                                           int /*most_tokens*/, const Deadline& /*deadline*/) {
  throw Unavailable("{} prints no text, so its answers cannot be checked. Use --backend llama.",
                    kind());
}

protocol::Scored Backend::score(const Workload& /*workload*/, const protocol::Score& /*request*/,
                                const Deadline& /*deadline*/) {
  throw Unavailable("{} gives no logits, so it has no perplexity.", kind());
}

std::unique_ptr<Backend> make_backend(const std::string& specification, bool named) {
  return make_backend(BackendSpec::parse(specification), named);
}

std::vector<std::string> find_backends() {
  std::vector<std::string> found;
  for (const BackendSpec& spec : discover_backends()) found.push_back(spec.text());
  return found;
}

}  // namespace dyno
