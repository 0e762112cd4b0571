#include "backends/llama_bench/command.h"

#include <algorithm>

#include "backends/launch/launcher.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"

namespace dyno {
namespace {

void refuse_flag_of_bench(const LlamaBenchCommand& command, const char* flag,
                          const char* long_flag) {
  if (!command.sets(flag, long_flag)) return;
  throw UsageError(
      "take {} out of the llama-bench command: 'bench' sets the model, sizes, rounds "
      "and output, so that every backend does the same work.",
      flag);
}

// Gives the index of the first word after `llama bench`, and adds `bench` to a bare `llama`.
// Elsewhere in a launcher's words, "llama" is as likely to name a container or a host.
std::optional<size_t> complete_llama_app(std::vector<std::string>& words) {
  for (size_t index = words.size(); index-- > 0;) {
    if (!is_llama_app(words[index])) continue;
    const bool is_last = index + 1 == words.size();
    if (!is_last && words[index + 1] == "bench") return index + 2;
    if (is_last || (index == 0 && words[1].starts_with('-'))) {
      words.insert(words.begin() + static_cast<int64_t>(index) + 1, "bench");
      return index + 2;
    }
  }
  return std::nullopt;
}

}  // namespace

bool is_llama_app(const Path& program) {
  return program.filename() == kLlamaAppProgram || program.filename() == "llama.exe";
}

bool has_only_llama_app(const std::string& separate_program) {
  return !find_program(separate_program) && find_program(std::string(kLlamaAppProgram));
}

// Under another locale some builds print decimal commas, which is not JSON.
std::map<std::string, std::string> llama_bench_variables() {
  return {{"LC_ALL", "C"}};
}

LlamaBenchCommand::LlamaBenchCommand(const std::string& text) : words_(split_words(text)) {
  if (words_.empty()) throw UsageError("--backend llama-bench= needs a command after the '='.");
  for (std::string& word : words_) word = expand_home(word).string();
  // The program's name marks where its flags begin. An earlier flag is a launcher's, like nice's
  // -n.
  const auto named = std::find_if(words_.rbegin(), words_.rend(), [](const std::string& word) {
    return Path(word).filename().string().find(kLlamaBenchProgram) != std::string::npos;
  });
  const bool flags_follow_at_once =
      words_.size() > 1 && words_[1].starts_with('-') &&
      Path(program()).filename().string().find("bench") != std::string::npos;
  if (named != words_.rend()) {
    first_flag_ = static_cast<size_t>(words_.rend() - named);
  } else {
    const std::optional<size_t> after_app = complete_llama_app(words_);
    first_flag_ = after_app.value_or(flags_follow_at_once ? 1 : words_.size());
  }
  refuse_flag_of_bench(*this, "-m", "--model");
  for (const EngineSetting& setting : kEngineSettings) {
    if (setting.describes_work()) refuse_flag_of_bench(*this, setting.flag, setting.long_flag);
  }
  refuse_flag_of_bench(*this, "-o", "--output");
}

std::optional<std::string> LlamaBenchCommand::value_of(std::string_view flag,
                                                       std::string_view long_flag) const {
  for (size_t index = first_flag_; index < words_.size(); ++index) {
    if (words_[index] != flag && words_[index] != long_flag) continue;
    return index + 1 < words_.size() ? words_[index + 1] : "";
  }
  return std::nullopt;
}

// No launcher has flags like llama.cpp's placement flags, so all the words are read. That finds
// them even behind a wrapper with an unknown name.
RunEvidence LlamaBenchCommand::evidence() const {
  RunEvidence evidence;
  evidence.read_flags(words_);
  return evidence;
}

bool LlamaBenchCommand::runs_elsewhere() const {
  return workers_behind(words_) != Workers::Kind::kOurChildren;
}

Workers::Kind LlamaBenchCommand::workers() const {
  const Workers::Kind kind = workers_behind(words_);
  // An RPC worker may be on this very machine, and is no child of ours.
  return kind == Workers::Kind::kOurChildren && uses_rpc() ? Workers::Kind::kContainer : kind;
}

ProcessCommand LlamaBenchCommand::with(const std::vector<std::string>& arguments) const {
  ProcessCommand command{.words = words_, .variables = llama_bench_variables()};
  command.words.insert(command.words.end(), arguments.begin(), arguments.end());
  return command;
}

ProcessCommand LlamaBenchCommand::for_round(const Workload& workload,
                                            const LlamaBenchDialect& dialect) const {
  LlamaBenchJob job{.model = workload.model,
                    .prompt_sizes = workload.prompt_sizes,
                    .generation_sizes = workload.generation_sizes,
                    .depths = workload.depths,
                    .repetitions = 1,
                    .settings = workload.settings.value_or(EngineSettings{
                        {setting_name::kThreads, std::to_string(workload.threads)}})};
  if (workload.kv_type != TensorType::kF16) {
    job.settings.emplace(setting_name::kKvType, to_lower(type_name(workload.kv_type)));
  }
  // Flash attention is the faster setting, and a comparison should see each engine at its best.
  if (dialect.has_flash_attention_off_by_default()) {
    job.settings.emplace(setting_name::kFlashAttention, "1");
  }
  return with(
      dialect.arguments(job, {words_.begin() + static_cast<int64_t>(first_flag_), words_.end()}));
}

}  // namespace dyno
