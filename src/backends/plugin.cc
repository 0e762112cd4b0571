#include "backends/plugin.h"

#include "backends/runtime_catalog.h"
#include "base/error.h"
#include "base/text.h"

namespace dyno {

std::map<std::string, std::string> plugin_variables(const Path& profiles) {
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
  // ggml takes one path. If that one is for another version, it passes on to one of the others.
  return {{"GGML_BACKEND_PATH", libraries.front()},
          {"LLM_DYNO_OTHER_PLUGINS", join({libraries.begin() + 1, libraries.end()}, ":")},
          {"LLM_DYNO_PLUGIN_PROFILES", profiles.empty() ? "none" : profiles.string()}};
}

}  // namespace dyno
