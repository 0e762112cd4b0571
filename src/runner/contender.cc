#include "runner/contender.h"

#include "backends/runtime_backend.h"
#include "base/text.h"

namespace dyno {

std::vector<Contender> make_contenders(const std::vector<std::string>& specifications) {
  const bool named = !specifications.empty();
  std::vector<Contender> contenders;
  std::vector<std::string> names;
  for (const std::string& text : named ? specifications : find_backends()) {
    contenders.emplace_back(make_backend(text, named), named);
    names.push_back(contenders.back().label);
  }
  names = numbered_where_repeated(names);
  for (size_t index = 0; index < names.size(); ++index) contenders[index].label = names[index];
  return contenders;
}

Contender make_baseline_contender(const Manifest& runtime) {
  Contender contender(make_runtime_backend(runtime), /*named=*/true);
  contender.label = kBaselineLabel;
  return contender;
}

}  // namespace dyno
