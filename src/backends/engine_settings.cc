#include "backends/engine_settings.h"

#include <algorithm>

#include "backends/llama_bench/command.h"
#include "base/error.h"
#include "base/text.h"

namespace dyno {

std::vector<std::string> llama_flags(const EngineSettings& settings, LlamaProgram program,
                                     bool spells_switches) {
  std::vector<std::string> words;
  for (const EngineSetting& setting : kEngineSettings) {
    const auto found = settings.find(setting.key);
    if (found == settings.end()) continue;
    auto [key, value] = std::pair<std::string, std::string>(*found);
    if (key == "flash_attention" && spells_switches && parse_integer(value)) {
      value = value == "1" ? "on" : "off";
    }
    if (program == LlamaProgram::kServer) std::replace(value.begin(), value.end(), '/', ',');
    words.insert(words.end(), {setting.flag, value});
    if (key == "cpu_mask") words.insert(words.end(), {"--cpu-strict", "1"});
    if (key == "kv_type") words.insert(words.end(), {"-ctv", value});
  }
  return words;
}

std::map<std::string, std::string> ollama_variables(const EngineSettings& settings) {
  std::map<std::string, std::string> variables;
  for (const EngineSetting& setting : kEngineSettings) {
    if (setting.ollama_variable != nullptr && settings.contains(setting.key)) {
      variables[setting.ollama_variable] = settings.at(setting.key);
    }
  }
  return variables;
}

}  // namespace dyno
