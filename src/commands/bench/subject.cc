#include "commands/bench/subject.h"

#include <algorithm>

#include "backends/registry.h"
#include "backends/runtime/runtime_backend.h"
#include "base/error.h"
#include "base/reporter.h"
#include "model/library/model_library.h"

namespace dyno {

std::vector<BenchSubject> make_subjects(const std::vector<std::string>& specifications,
                                        Reporter& reporter) {
  const bool named = !specifications.empty();
  std::vector<BackendSpec> specs = named ? std::vector<BackendSpec>() : discover_backends();
  for (const std::string& text : specifications) specs.push_back(BackendSpec::parse(text));
  const std::vector<std::string> labels = labels_of(specs);
  std::vector<BenchSubject> subjects;
  for (size_t index = 0; index < specs.size(); ++index) {
    subjects.emplace_back(make_backend(specs[index], reporter, named), named).label = labels[index];
  }
  pair_subjects(subjects, {});
  return subjects;
}

std::vector<BenchSubject> with_plugin_twins(std::vector<BenchSubject> plain, const Path& source,
                                            Reporter& reporter) {
  std::vector<BenchSubject> all;
  for (BenchSubject& subject : plain) {
    const std::string label = subject.label;
    std::unique_ptr<Backend> with_plugin = subject.backend->with_plugin(source, reporter);
    all.push_back(std::move(subject));
    if (!with_plugin) continue;
    BenchSubject& twin = all.emplace_back(std::move(with_plugin), /*named=*/true);
    twin.label = label + "+plugin";
    twin.plain_twin = label;
  }
  if (all.size() == plain.size()) {
    throw UsageError(
        "--with-plugin runs llama.cpp twice. Add --backend llama-bench=PATH or llama-server=PATH.");
  }
  return all;
}

std::vector<BenchSubject> in_each_layout(std::vector<BenchSubject> subjects,
                                         const std::vector<LayoutMode>& layouts) {
  std::vector<BenchSubject> all;
  for (BenchSubject& subject : subjects) {
    const std::string label = subject.label;
    const BackendSpec spec = subject.backend->spec();
    all.push_back(std::move(subject));
    for (size_t index = 1; spec.capabilities().is_own_cpu_engine() && index < layouts.size();
         ++index) {
      BenchSubject& other = all.emplace_back(make_runtime_backend(spec), /*named=*/true);
      other.label = fmt::format("{}-{}", label, name_of(layouts[index]));
      other.layout = layouts[index];
    }
  }
  return all;
}

BenchSubject make_baseline_subject(const Manifest& runtime) {
  BenchSubject subject(make_runtime_backend(runtime), /*named=*/true);
  subject.label = kBaselineLabel;
  subject.role = Role::kSavedBaseline;
  return subject;
}

ModelSource find_model(const std::string& argument, const std::vector<BenchSubject>& subjects,
                       Reporter& reporter) {
  // A server that was discovered has this long to say whether it has the model.
  constexpr double kLookupSeconds = 10;
  try {
    return ModelSource(argument, reporter);
  } catch (const ModelNotFound& failure) {
    std::string reasons = failure.what();
    ModelSource served(argument, reasons);
    for (const BenchSubject& subject : subjects) {
      if (!subject.backend->capabilities().has_own_model()) continue;
      StepStatus lookup;
      // A server that was named is not asked here. If it lacks the model, its row will say so.
      if (!subject.asked_for) {
        lookup.attempt([&] { subject.backend->prepare(served, Deadline(kLookupSeconds)); });
      }
      if (lookup.is_running()) return served;
      reasons += fmt::format("\n{}: {}", subject.label, lookup.reason);
    }
    throw Error("{}", reasons);
  }
}

std::vector<BenchSubject> on_model(std::vector<BenchSubject> subjects, const ModelSource& source) {
  for (BenchSubject& subject : subjects) subject.source = &source;
  return subjects;
}

bool has_several_models(const std::vector<BenchSubject>& subjects) {
  return std::any_of(subjects.begin(), subjects.end(), [&](const BenchSubject& subject) {
    return subject.source != subjects.front().source;
  });
}

void pair_subjects(std::vector<BenchSubject>& subjects, const PairingPolicy& policy) {
  std::vector<Participant> participants;
  participants.reserve(subjects.size());
  for (const BenchSubject& subject : subjects) {
    participants.push_back(
        {subject.label, subject.backend->spec(), subject.role, subject.plain_twin});
  }
  const std::vector<Baselines> baselines = pair_up(participants, policy);
  for (size_t index = 0; index < subjects.size(); ++index) {
    subjects[index].baselines = baselines[index];
    subjects[index].asked_for |= subjects[index].label == policy.against;
  }
}

}  // namespace dyno
