#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/backend.h"
#include "backends/llama_bench/dialect.h"
#include "base/os/child_process.h"
#include "formats/run_evidence.h"

namespace dyno {

inline constexpr std::string_view kLlamaBenchProgram = "llama-bench";
// Newer releases of llama.cpp install this one program, whose `bench` command is llama-bench.
inline constexpr std::string_view kLlamaAppProgram = "llama";

bool is_llama_app(const Path& program);

// Whether PATH has the `llama` program and lacks the separate one.
bool has_only_llama_app(const std::string& separate_program = std::string(kLlamaBenchProgram));

// Gives the variables that every llama-bench is run with.
std::map<std::string, std::string> llama_bench_variables();

// A user's command for llama-bench: perhaps a launcher, then the program, then perhaps flags.
class LlamaBenchCommand {
 public:
  // Throws UsageError for a flag that `bench` itself must set.
  explicit LlamaBenchCommand(const std::string& text);

  const std::string& program() const { return words_.front(); }
  std::optional<std::string> value_of(std::string_view flag, std::string_view long_flag) const;
  bool sets(std::string_view flag, std::string_view long_flag) const {
    return value_of(flag, long_flag).has_value();
  }
  bool uses_rpc() const { return sets("-rpc", "--rpc"); }
  bool offloads_nothing() const {
    return value_of("-ngl", "--n-gpu-layers") == "0" || value_of("-dev", "--device") == "none";
  }
  // Reads what the command's flags say about where the model goes.
  RunEvidence evidence() const;
  // Whether a launcher hands the work to a process that is not its descendant.
  bool runs_elsewhere() const;
  Workers::Kind workers() const;

  ProcessCommand with(const std::vector<std::string>& arguments) const;

  // Makes the command for one round. Throws Unavailable if this build cannot do the work.
  ProcessCommand for_round(const Workload& workload, const LlamaBenchDialect& dialect) const;

 private:
  std::vector<std::string> words_;
  size_t first_flag_ = 1;  // The words before it belong to the launcher or name the program.
};

}  // namespace dyno
