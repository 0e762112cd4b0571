#include "backends/backend.h"

#include <algorithm>

#include "backends/llama_bench/llama_bench.h"
#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_catalog.h"
#include "backends/servers/address.h"
#include "backends/servers/server_api.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"

namespace dyno {

namespace {

// The second is WSL's.
bool has_nvidia_driver() {
  std::error_code ignored;
  return std::filesystem::exists("/dev/nvidiactl", ignored) ||
         std::filesystem::exists("/dev/dxg", ignored);
}

}  // namespace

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
  if (const auto choice = parse_runtime_choice(specification)) return make_runtime_backend(*choice);
  const size_t equals = specification.find('=');
  const bool has_value = equals != std::string::npos;
  const std::string value = has_value ? specification.substr(equals + 1) : "";
  const std::string kind = to_lower(trim(specification.substr(0, equals)));
  if (kind == "llama-bench") return make_llama_bench_backend(has_value ? value : kind);
  if (kind == "ollama") {
    return make_server_backend(
        kind, make_ollama_api(ollama_url(has_value ? value : environment_variable("OLLAMA_HOST")),
                              named));
  }
  if (kind == "openai") return make_server_backend(kind, make_openai_api(server_url(value), named));
  throw UsageError(
      "there is no backend '{}'. Use cpu, cuda[:DEVICE], llama[:DEVICE][=FOLDER], "
      "llama-bench[=COMMAND], ollama[=URL] or openai=URL.",
      kind);
}

std::vector<std::string> find_backends() {
  std::vector<std::string> found{"cpu"};
  const std::vector<CatalogEntry> runtimes = list_runtimes();
  const auto has_runtime = [&](const char* backend) {
    return std::any_of(runtimes.begin(), runtimes.end(), [&](const CatalogEntry& entry) {
      return entry.manifest.backend == backend;
    });
  };
  if (has_runtime("cuda") && has_nvidia_driver()) found.emplace_back("cuda");
  if (has_runtime("llama")) found.emplace_back("llama");
  found.emplace_back("llama-bench");
  for (const std::string& server : discover_servers(discovery_urls())) found.push_back(server);
  return found;
}

}  // namespace dyno
