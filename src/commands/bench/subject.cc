#include "commands/bench/subject.h"

#include <algorithm>

#include "backends/registry.h"
#include "backends/runtime/runtime_backend.h"
#include "base/error.h"
#include "base/reporter.h"
#include "base/text.h"
#include "model/library/model_library.h"

namespace dyno {
namespace {

// A server has this long to say which models it has.
constexpr double kLookupSeconds = 10;

// A server's word never starts a download or names a path. Its model's file is used only if the
// library has one of exactly that name, which then gives the ceilings.
ModelSource only_served_model(const std::vector<BenchSubject>& subjects, Reporter& reporter) {
  const auto server =
      std::find_if(subjects.begin(), subjects.end(), [](const BenchSubject& subject) {
        return subject.asked_for && subject.backend->capabilities().has_own_model();
      });
  if (server == subjects.end()) {
    throw UsageError(
        "MODEL is required, unless --backend names a server with one model. Try "
        "synthetic:SmolLM2-135M, or see 'llm-dyno model list'.");
  }
  const std::vector<std::string> names = server->backend->served_models(Deadline(kLookupSeconds));
  if (names.size() != 1) {
    throw UsageError("{} has {}. Name one as MODEL.", server->label,
                     names.empty() ? "no model" : "several models: " + join(names, ", "));
  }
  const std::string name = names[0].ends_with(".gguf") ? model_name_of(names[0]) : names[0];
  const std::vector<LibraryModel> library = list_library();
  const auto has_name = [&](const LibraryModel& model) { return model.name == name; };
  if (std::count_if(library.begin(), library.end(), has_name) == 1) {
    return ModelSource(name, reporter);
  }
  return {name, fmt::format("no file of {} was found here. Give its path as MODEL.", name)};
}

}  // namespace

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

ModelSource find_model(const std::optional<std::string>& argument,
                       const std::vector<BenchSubject>& subjects, Reporter& reporter) {
  if (!argument) return only_served_model(subjects, reporter);
  try {
    return ModelSource(*argument, reporter);
  } catch (const ModelNotFound& failure) {
    std::string reasons = failure.what();
    ModelSource served(*argument, reasons);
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

void announce_failures(std::vector<BenchSubject>& subjects, Reporter& reporter) {
  if (std::none_of(subjects.begin(), subjects.end(), std::mem_fn(&BenchSubject::is_running))) {
    return;
  }
  for (BenchSubject& subject : subjects) {
    if (!subject.counts_as_failure() || std::exchange(subject.is_failure_announced, true)) continue;
    reporter.warning(fmt::format("the others go on without {}: {}", subject.label,
                                 subject.reason.substr(0, subject.reason.find('\n'))));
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
