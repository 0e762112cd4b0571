#include "commands/sweep/models.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/os/wildcards.h"
#include "base/reporter.h"
#include "base/sha256.h"
#include "base/text.h"
#include "model/library/file_role.h"
#include "model/library/model_source.h"
#include "model/synthetic/synthetic.h"

namespace dyno::sweep {
namespace {

// Files whose names show that they are no models, such as projectors, are left out.
Words files_matching(const Path& folder, const std::string& pattern) {
  Words files;
  for (const Path& path : expand_wildcards(folder, expand_home(pattern))) {
    const auto named = role_by_name(path);
    if (named && (named->role == FileRole::kModel || named->is_doubtful)) {
      files.push_back(path.string());
    }
  }
  return files;
}

Words arguments_for(const Plan& plan, const std::string& entry) {
  const Path path = plan.folder / expand_home(entry);
  std::error_code ignored;
  if (std::filesystem::exists(path, ignored)) return {path.string()};
  if (entry.find_first_of("*?[") != std::string::npos) return files_matching(plan.folder, entry);
  return {to_lower(entry).ends_with(".gguf") && !to_lower(entry).starts_with("hf:") ? path.string()
                                                                                    : entry};
}

Model describe_model(const std::string& argument, Reporter& reporter) {
  const ModelSource source(argument, reporter);
  const GgufModel& header = source.model();
  const Path path = header.path().lexically_normal();
  const bool is_synthetic = to_lower(argument).starts_with(kSyntheticPrefix);
  std::error_code ignored;
  const auto changed =
      is_synthetic ? 0 : std::filesystem::last_write_time(path, ignored).time_since_epoch().count();
  // Ollama's files are named by their hash, so those take the model's name.
  std::string name = is_model_file_name(path) ? path.stem().string() : source.name();
  std::replace(name.begin(), name.end(), '/', '_');
  for (size_t place = 0; (place = name.find("__")) != std::string::npos;) name.erase(place, 1);
  return {is_synthetic ? source.name() : path.string(),
          path,
          name,
          fmt::format("{} {}", header.weight_bytes(), changed),
          header.weight_bytes(),
          CostModel(header, TensorType::kF16)};
}

}  // namespace

std::vector<Model> find_models(const Plan& plan, Reporter& reporter) {
  std::vector<Model> models;
  std::set<Path> paths;
  std::set<std::string> warnings;
  std::map<std::string, int> name_counts;
  for (const std::string& entry : plan.models) {
    const Words arguments = arguments_for(plan, entry);
    if (arguments.empty()) {
      reporter.warning(fmt::format("no model matches {}, so it is left out.", entry));
    }
    for (const std::string& argument : arguments) {
      try {
        Model model = describe_model(argument, reporter);
        if (!paths.insert(model.path).second) continue;
        ++name_counts[to_lower(model.log_name)];
        models.push_back(std::move(model));
      } catch (const Error& failure) {
        if (warnings.insert(failure.what()).second) {
          reporter.warning(fmt::format("a model is left out: {}", failure.what()));
        }
      }
    }
  }
  if (models.empty()) {
    throw Error("none of the plan's models was found. Relative paths start at {}.",
                plan.folder.string());
  }
  for (Model& model : models) {
    if (name_counts[to_lower(model.log_name)] > 1) {
      model.log_name.insert(0, sha256_of(model.path.string()).substr(0, 6) + "-");
    }
  }
  return models;
}

}  // namespace dyno::sweep
