#include "backends/llama_bench/plugin.h"

#include "backends/runtime/runtime_catalog.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"

namespace dyno {

namespace {

constexpr const char* kWidenVariable = "LLM_DYNO_PLUGIN_WIDEN";

}  // namespace

int64_t settle_plugin_layout(const GgufModel* model, const CacheDemand& cache, int64_t free_bytes) {
  const std::string given = environment_variable(kWidenVariable);
  if (given.empty() && model != nullptr) return plugin_weight_limit(*model, cache, free_bytes);
  return given == "1" ? kNoWeightLimit : kNoWidening;
}

std::map<std::string, std::string> plugin_variables(const Path& profiles,
                                                    int64_t weight_limit_bytes) {
  std::vector<std::string> libraries;
  for (const auto& [manifest, problem] : list_runtimes()) {
    if (manifest.backend == "plugin" && problem.empty()) {
      libraries.push_back(verify_runtime(manifest).string());
    }
  }
  if (libraries.empty()) {
    throw Unavailable(
        "there is no plug-in yet. Build it for your llama.cpp with: make plugin "
        "GGML=SOURCE_FOLDER");
  }
  const auto prepended = [](const std::string& first, const char* variable) {
    const std::string others = environment_variable(variable);
    return std::pair<const std::string, std::string>(variable,
                                                     others.empty() ? first : first + ":" + others);
  };
  // ggml takes one path. A plug-in that was built for another ggml version hands over to the
  // others.
  return {{"GGML_BACKEND_PATH", libraries.front()},
          {"LLM_DYNO_OTHER_PLUGINS", join({libraries.begin() + 1, libraries.end()}, ":")},
          {"LLM_DYNO_PLUGIN_PROFILES", profiles.empty() ? "none" : profiles.string()},
          {kWidenVariable, weight_limit_bytes == kNoWeightLimit ? "1" : "0"},
          // The name and the folder are given apart, because LD_PRELOAD splits a path at a space.
          prepended("libdyno-preload.so", "LD_PRELOAD"),
          prepended(Path(libraries.front()).parent_path(), "LD_LIBRARY_PATH")};
}

}  // namespace dyno
