#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/launch/launcher.h"
#include "formats/run_evidence.h"

namespace dyno {

inline constexpr std::string_view kLlamaServerProgram = "llama-server";

// A user's command for llama-server: perhaps a launcher, then the program, then perhaps flags.
class LlamaServerCommand {
 public:
  // Throws UsageError for a launcher or a flag that would keep the server from being private.
  explicit LlamaServerCommand(const std::string& text);

  const std::vector<std::string>& words() const { return words_; }
  // Gives the value of the last of these flags, which is the one that the server follows.
  std::optional<std::string> value_of(std::initializer_list<std::string_view> flags) const;
  bool sets(std::initializer_list<std::string_view> flags) const {
    return value_of(flags).has_value();
  }
  // Whether it says anything about speculative decoding.
  bool sets_speculation() const;
  // Reads what its flags say about where the model goes.
  RunEvidence evidence() const;
  Workers::Kind workers() const;
  // Whether the process that we start is the server itself, and not a launcher or a script.
  bool is_bare_program() const;

  // The program ends with the process that this starts, even in a container.
  ProcessCommand with(const std::vector<std::string>& arguments,
                      const std::map<std::string, std::string>& variables = {}) const;

 private:
  std::vector<std::string> words_;
  size_t program_ = 0;  // The words before this one are the launcher's.
  size_t first_flag_ = 1;
};

}  // namespace dyno
