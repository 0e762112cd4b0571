#include "backends/backend.h"

#include <algorithm>

#include "backends/llama_bench.h"
#include "backends/runtime_backend.h"
#include "base/error.h"
#include "base/text.h"

namespace dyno {

std::vector<SpeedTest> Workload::tests() const {
  std::vector<SpeedTest> all;
  for (const int depth : depths) {
    for (const int size : prompt_sizes) all.push_back({SpeedTest::Phase::kPrefill, size, depth});
    for (const int size : generation_sizes) all.push_back({SpeedTest::Phase::kDecode, size, depth});
  }
  return all;
}

int Workload::context() const {
  int most = 1;
  for (const SpeedTest& test : tests()) most = std::max(most, test.depth + test.tokens);
  return most;
}

std::unique_ptr<Backend> make_backend(const std::string& specification) {
  const size_t equals = specification.find('=');
  const bool has_value = equals != std::string::npos;
  const std::string kind = to_lower(trim(specification.substr(0, equals)));
  if (kind == "cpu" && !has_value) return make_runtime_backend(kind);
  if (kind == "llama-bench") {
    return make_llama_bench_backend(has_value ? specification.substr(equals + 1) : kind);
  }
  throw UsageError("there is no backend '{}'. Use cpu, llama-bench or llama-bench=COMMAND.",
                   specification);
}

}  // namespace dyno
