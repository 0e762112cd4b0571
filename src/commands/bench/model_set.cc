#include "commands/bench/model_set.h"

#include <algorithm>

#include "backends/registry.h"
#include "base/text.h"
#include "model/arch/engine_support.h"
#include "model/library/hub_reference.h"
#include "model/synthetic/synthetic.h"

namespace dyno {
namespace {

bool is_name_break(char letter) {
  return std::string_view("-.: /").find(letter) != std::string_view::npos;
}

// Gives the length of the whole words that all the names start with, short of any whole name.
size_t shared_start(const std::vector<std::string>& names) {
  const std::string& first = names.front();
  size_t shared = 0;
  for (size_t at = 0; at < first.size(); ++at) {
    if (!std::all_of(names.begin(), names.end(), [&](const std::string& name) {
          return at + 1 < name.size() && name[at] == first[at];
        })) {
      break;
    }
    // The point in a number such as 3.5 breaks no word.
    const bool is_in_number =
        first[at] == '.' && std::isdigit(static_cast<unsigned char>(first[at + 1])) != 0;
    if (is_name_break(first[at]) && !is_in_number) shared = at + 1;
  }
  return shared;
}

}  // namespace

std::vector<std::string> with_each_quant(const std::vector<std::string>& arguments) {
  std::vector<std::string> all;
  for (const std::string& argument : arguments) {
    const std::string lower = to_lower(argument);
    const size_t comma = argument.find(',');
    const size_t start = comma == std::string::npos ? 0 : argument.rfind(':', comma) + 1;
    const bool takes_list =
        lower.starts_with(kHuggingFacePrefix) || lower.starts_with(kSyntheticPrefix);
    if (!takes_list || start == 0) {
      all.push_back(argument);
      continue;
    }
    const size_t end = std::min(argument.find(':', comma), argument.size());
    for (const std::string_view quant :
         split(std::string_view(argument).substr(start, end - start), ',')) {
      if (trim(quant).empty()) continue;
      all.push_back(
          fmt::format("{}{}{}", argument.substr(0, start), trim(quant), argument.substr(end)));
    }
  }
  return all;
}

std::vector<std::string> distinguishing_names(const std::vector<std::string>& names) {
  if (numbered_where_repeated(names) != names) return numbered_where_repeated(names);
  std::vector<std::string> parts = names;
  for (int end = 0; end < 2; ++end) {
    const size_t shared = shared_start(parts);
    for (std::string& part : parts) {
      part.erase(0, shared);
      std::reverse(part.begin(), part.end());
    }
  }
  return parts;
}

bool our_engine_runs(const ModelSource& source) {
  try {
    require_engine_support(source.model(), EngineDevice::kCpu);
    return true;
  } catch (const Unavailable&) {
    return false;
  }
}

std::string backend_for_models(const std::list<ModelSource>& models, bool has_gpu,
                               Reporter& reporter) {
  const BackendSpec ours = BackendSpec::own_cpu_engine();
  if (!has_gpu && std::all_of(models.begin(), models.end(), our_engine_runs)) return ours.text();
  const BackendSpec theirs = BackendSpec::installed_llama_bench();
  StepStatus lookup;
  lookup.attempt([&] {
    make_backend(theirs, reporter)
        ->prepare(models.front(), Deadline(allowed_start_seconds(std::nullopt)));
  });
  return (lookup.is_running() ? theirs : ours).text();
}

std::vector<BenchSubject> on_each_model(
    const std::list<ModelSource>& models,
    const std::function<std::vector<BenchSubject>()>& make_subjects) {
  std::vector<std::string> names;
  std::vector<std::vector<BenchSubject>> by_model;
  for (const ModelSource& source : models) {
    names.push_back(source.name());
    by_model.push_back(on_model(make_subjects(), source));
  }
  names = distinguishing_names(names);
  const size_t backends = by_model.front().size();
  std::vector<BenchSubject> all;
  for (size_t backend = 0; backend < backends; ++backend) {
    for (size_t model = 0; model < names.size(); ++model) {
      BenchSubject& subject = all.emplace_back(std::move(by_model[model][backend]));
      subject.label = backends == 1 ? names[model] : subject.label + "/" + names[model];
      if (!subject.plain_twin.empty()) subject.plain_twin += "/" + names[model];
    }
  }
  return all;
}

}  // namespace dyno
