#pragma once

#include "backends/backend.h"
#include "base/os/child_process.h"
#include "formats/run_evidence.h"

namespace dyno {

// The line of the help that declares a flag; empty when there is none.
std::string_view help_line(std::string_view help, std::string_view flag);

// The spelling of a flag that starts a line of the help; empty if neither does. ik_llama.cpp has
// only the long form of some.
std::string_view flag_in_help(std::string_view help, std::string_view flag,
                              std::string_view long_flag);

// Whether this is `llama`, the one program that llama.cpp installs, whose `bench` is llama-bench.
bool is_llama_app(const Path& program);

// Whether PATH has that program and lacks the separate one.
bool has_only_llama_app(const std::string& separate_program = "llama-bench");

// Throws Unavailable for a path that llama-bench would split.
std::string llama_bench_model_path(const Path& model);

// Where the launchers among a command's words put its work.
Workers::Kind workers_behind(const std::vector<std::string>& words);

// A user's command for llama-bench: perhaps a launcher, the program, then perhaps flags.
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
  // What the command's flags say about where the model goes.
  RunEvidence evidence() const;
  // Whether a launcher hands the work to a process that is not its descendant.
  bool runs_elsewhere() const { return workers_behind(words_) != Workers::Kind::kOurChildren; }
  Workers::Kind workers() const;

  ProcessCommand with(const std::vector<std::string>& arguments) const;

  // Spells flags as this build's `help` does. Throws Unavailable if it cannot do the work.
  ProcessCommand for_round(const Workload& workload, std::string_view help) const;

 private:
  std::vector<std::string> words_;
  size_t first_flag_ = 1;  // Words before it belong to the launcher or name the program.
};

}  // namespace dyno
