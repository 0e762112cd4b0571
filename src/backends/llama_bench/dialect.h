#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "backends/engine_settings.h"
#include "base/os/files.h"
#include "results/speed_test.h"

namespace dyno {

// What one run of llama-bench is to do: every size at every depth, with these settings.
struct LlamaBenchJob {
  enum class Output {
    kJson,
    // JSON goes to standard output, for the samples, and the usual table to standard error, for a
    // log. A build that cannot print both prints only the table, on standard output.
    kJsonAndTable,
  };

  Path model{};
  std::vector<int> prompt_sizes{};
  std::vector<int> generation_sizes{};
  std::vector<int> depths{0};
  std::optional<int> repetitions{};
  EngineSettings settings{};  // Keys that describe the work are ignored: the fields above do that.
  std::vector<std::string> rpc_endpoints{};
  Output output = Output::kJson;
};

// How one build of llama-bench spells its flags, as its --help shows. They have changed over the
// years, and differ in ik_llama.cpp. Every llama-bench command line is made here.
class LlamaBenchDialect {
 public:
  LlamaBenchDialect() = default;
  explicit LlamaBenchDialect(std::string help) : help_(std::move(help)) {}

  // The dialect of the newest build that we know, for when a build cannot be asked.
  static LlamaBenchDialect recent();

  bool has_flag(std::string_view flag) const { return !line_of(flag).empty(); }
  bool takes(const EngineSetting& setting) const;
  bool has_rpc() const;
  bool lists_devices() const;
  // Whether Output::kJsonAndTable gives both.
  bool prints_table_beside_json() const { return has_flag("-oe"); }
  // Older builds have flash attention off unless they are told, and newer ones decide themselves.
  bool has_flash_attention_off_by_default() const { return offers("-fa", "<0|1>"); }
  // ik_llama.cpp cannot time a prompt at a depth, and leaves such a test out of a job.
  bool can_time(const SpeedTest& test) const;

  // Gives the flags that make it fit a model to the GPUs, or none if it cannot.
  std::vector<std::string> fit_flags(int64_t margin_mebibytes) const;

  // Spells a job. A flag that is given twice means two tests, so one that the user's own `flags`
  // hold is left out. Throws Unavailable if this build cannot do the job.
  std::vector<std::string> arguments(const LlamaBenchJob& job,
                                     const std::vector<std::string>& flags) const;

 private:
  // Finds the line of the help that declares a flag. It is empty if there is none.
  std::string_view line_of(std::string_view flag) const;
  bool offers(std::string_view flag, std::string_view choice) const;
  std::vector<std::string> test_arguments(const LlamaBenchJob& job) const;
  std::vector<FlagValue> spell(const EngineSetting& setting, const std::string& value) const;

  std::string help_;
};

}  // namespace dyno
