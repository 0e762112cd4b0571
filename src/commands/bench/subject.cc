#include "commands/bench/subject.h"

#include "backends/runtime/runtime_backend.h"
#include "base/text.h"

namespace dyno {

std::vector<BenchSubject> make_subjects(const std::vector<std::string>& specifications) {
  const bool named = !specifications.empty();
  std::vector<BenchSubject> subjects;
  std::vector<std::string> names;
  for (const std::string& text : named ? specifications : find_backends()) {
    subjects.emplace_back(make_backend(text, named), named);
    names.push_back(subjects.back().label);
  }
  names = numbered_where_repeated(names);
  for (size_t index = 0; index < names.size(); ++index) subjects[index].label = names[index];
  return subjects;
}

BenchSubject make_baseline_subject(const Manifest& runtime) {
  BenchSubject subject(make_runtime_backend(runtime), /*named=*/true);
  subject.label = kBaselineLabel;
  subject.role = Role::kSavedBaseline;
  return subject;
}

}  // namespace dyno
