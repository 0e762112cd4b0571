#include "runner/contender.h"

#include "backends/runtime_backend.h"

namespace dyno {

std::vector<Contender> make_contenders(const std::vector<std::string>& specifications) {
  const bool named = !specifications.empty();
  std::vector<Contender> contenders;
  std::map<std::string, int> totals;
  for (const std::string& text :
       named ? specifications : std::vector<std::string>{"cpu", "llama-bench"}) {
    contenders.emplace_back(make_backend(text), named);
    ++totals[contenders.back().label];
  }
  std::map<std::string, int> numbers;
  for (Contender& contender : contenders) {
    const std::string kind = contender.label;
    if (totals[kind] > 1) contender.label = fmt::format("{}-{}", kind, ++numbers[kind]);
  }
  return contenders;
}

Contender make_baseline_contender(const Manifest& runtime) {
  Contender contender(make_runtime_backend(runtime), /*named=*/true);
  contender.label = kBaselineLabel;
  return contender;
}

}  // namespace dyno
