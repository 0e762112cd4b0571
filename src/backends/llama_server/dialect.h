#pragma once

#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "backends/engine_settings.h"
#include "backends/speculation.h"

namespace dyno {

// Which flags one build of llama-server has, and how it spells them, as its --help shows. Those for
// speculation have been renamed twice, and are different again in ik_llama.cpp.
class LlamaServerDialect {
 public:
  LlamaServerDialect() = default;
  explicit LlamaServerDialect(std::string_view help);

  bool has_flag(std::string_view flag) const { return flags_.contains(flag); }
  bool takes(const EngineSetting& setting) const;
  bool reads_key_variable() const { return reads_key_variable_; }
  // ik_llama.cpp writes llama.log into the working folder, unless it is told not to.
  bool logs_to_file() const { return has_flag("--log-append"); }
  // Unless it is given -np, such a build has four slots that share one KV cache.
  bool shares_context_by_default() const { return has_flag("--kv-unified"); }
  std::vector<Speculation> speculations() const;

  std::vector<std::string> arguments(const EngineSettings& settings) const;

 private:
  // Gives this build's name for a kind, which is empty if --spec-type does not list it.
  std::string type_name_of(std::string_view kind) const;
  std::vector<std::string> speculation_flags(const EngineSettings& settings) const;
  std::vector<std::string> speculation_stage(const EngineSettings& settings) const;

  std::set<std::string, std::less<>> flags_;
  std::set<std::string, std::less<>> speculation_types_;
  bool has_stages_ = false;  // As in ik_llama.cpp, a type carries its own options.
  bool reads_key_variable_ = false;
  bool flash_attention_takes_value_ = false;
};

}  // namespace dyno
