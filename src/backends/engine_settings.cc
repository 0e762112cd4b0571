#include "backends/engine_settings.h"

#include "base/text.h"

namespace dyno {

std::vector<FlagValue> flags_of(const EngineSetting& setting, const std::string& value) {
  std::vector<FlagValue> flags{{setting.flag, setting.long_flag, value}};
  const std::string_view key = setting.key;
  if (key == setting_name::kCpuMask) flags.push_back({"--cpu-strict", "--cpu-strict", "1"});
  if (key == setting_name::kKvType) flags.push_back({"-ctv", "--cache-type-v", value});
  return flags;
}

std::vector<std::string> llama_server_flags(const EngineSettings& settings) {
  std::vector<std::string> words;
  for (const EngineSetting& setting : kEngineSettings) {
    const auto found = settings.find(setting.key);
    if (found == settings.end()) continue;
    // llama-server separates shares by commas, where llama-bench takes slashes.
    std::string value = replace_all(found->second, "/", ",");
    if (setting.type == EngineSetting::Type::kSwitch && parse_integer(value)) {
      value = value == "1" ? "on" : "off";
    }
    for (const FlagValue& given : flags_of(setting, value)) {
      words.insert(words.end(), {given.flag, given.value});
    }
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
