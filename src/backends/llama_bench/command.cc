#include "backends/llama_bench/command.h"

#include <algorithm>

#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"

namespace dyno {
namespace {

constexpr std::pair<std::string_view, std::string_view> kFlagsOfBench[] = {
    {"-m", "--model"},   {"-p", "--n-prompt"},    {"-n", "--n-gen"},
    {"-d", "--n-depth"}, {"-r", "--repetitions"}, {"-o", "--output"}};

constexpr std::string_view kRemoteLaunchers[] = {"adb", "autossh", "kubectl", "oc",
                                                 "rsh", "srun",    "ssh",     "tsh"};
constexpr std::string_view kContainerLaunchers[] = {"docker", "podman", "toolbox", "distrobox",
                                                    "distrobox-enter"};
// With one of these, a container's launcher may talk to another machine's daemon.
constexpr std::string_view kRemoteDaemonFlags[] = {"-H",       "--host",       "--context",
                                                   "--remote", "--connection", "--url"};

// llama-bench runs its default size unless it is given 0.
std::string size_list(const std::vector<int>& sizes) {
  std::vector<std::string> words(sizes.size());
  std::transform(sizes.begin(), sizes.end(), words.begin(),
                 [](int size) { return std::to_string(size); });
  return sizes.empty() ? "0" : join(words, ",");
}

std::vector<std::string> join_words(std::vector<std::string> words,
                                    const std::vector<std::string>& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

// ik_llama.cpp has no -d. It times decode after a prompt, with -gp, and a prompt only from the
// start.
std::vector<std::string> depth_pairs(const Workload& workload) {
  const bool has_shallow = std::count(workload.depths.begin(), workload.depths.end(), 0) > 0;
  if (!has_shallow && workload.generation_sizes.empty()) {
    throw Unavailable(
        "this llama-bench cannot time a prompt at a depth. Give -n, or leave out -d.");
  }
  std::vector<std::string> words{"-p", has_shallow ? size_list(workload.prompt_sizes) : "0", "-n",
                                 has_shallow ? size_list(workload.generation_sizes) : "0"};
  for (const int depth : workload.depths) {
    for (const int size : depth == 0 ? std::vector<int>() : workload.generation_sizes) {
      words.insert(words.end(), {"-gp", fmt::format("{},{}", depth, size)});
    }
  }
  return words;
}

// Gives the place of the first word after `llama bench`, and adds `bench` to a bare `llama`.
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

std::vector<std::string> searched_flags(const EngineSettings& settings, std::string_view help,
                                        bool spells_switches) {
  std::vector<std::string> words = llama_flags(settings, LlamaProgram::kBench, spells_switches);
  for (const EngineSetting& setting : kEngineSettings) {
    if (flag_in_help(help, setting.flag, setting.long_flag) == setting.long_flag) {
      std::replace(words.begin(), words.end(), setting.flag, setting.long_flag);
    }
  }
  return words;
}

}  // namespace

std::string_view help_line(std::string_view help, std::string_view flag) {
  for (const std::string_view line : split(help, '\n')) {
    const std::string_view text = trim(line);
    if (text.substr(0, text.find_first_of(", ")) == flag) return text;
  }
  return {};
}

std::string_view flag_in_help(std::string_view help, std::string_view flag,
                              std::string_view long_flag) {
  if (!help_line(help, flag).empty()) return flag;
  return help_line(help, long_flag).empty() ? std::string_view() : long_flag;
}

bool is_llama_app(const Path& program) {
  return program.filename() == "llama" || program.filename() == "llama.exe";
}

bool has_only_llama_app(const std::string& separate_program) {
  return !find_program(separate_program) && find_program("llama");
}

std::string llama_bench_model_path(const Path& model) {
  if (model.string().find(',') == std::string::npos) return model.string();
  throw Unavailable(
      "llama-bench reads the comma in {} as a list of models. Rename it, or link to it.",
      model.string());
}

LlamaBenchCommand::LlamaBenchCommand(const std::string& text) : words_(split_words(text)) {
  if (words_.empty()) throw UsageError("--backend llama-bench= needs a command after the '='.");
  for (std::string& word : words_) word = expand_home(word).string();
  // Without this name to go by, any flag might be a launcher's, such as nice's -n.
  const auto named = std::find_if(words_.rbegin(), words_.rend(), [](const std::string& word) {
    return Path(word).filename().string().find("llama-bench") != std::string::npos;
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
  for (const auto& [flag, long_flag] : kFlagsOfBench) {
    if (!sets(flag, long_flag)) continue;
    throw UsageError(
        "take {} out of the llama-bench command: 'bench' sets the model, sizes, rounds "
        "and output, so that every backend does the same work.",
        flag);
  }
}

std::optional<std::string> LlamaBenchCommand::value_of(std::string_view flag,
                                                       std::string_view long_flag) const {
  for (size_t index = first_flag_; index < words_.size(); ++index) {
    if (words_[index] != flag && words_[index] != long_flag) continue;
    return index + 1 < words_.size() ? words_[index + 1] : "";
  }
  return std::nullopt;
}

// No launcher has flags like these, so they are seen even after a wrapper of an unknown name.
RunEvidence LlamaBenchCommand::evidence() const {
  RunEvidence evidence;
  evidence.read_flags(words_);
  return evidence;
}

Workers::Kind workers_behind(const std::vector<std::string>& words) {
  std::vector<std::string> names;
  for (size_t index = 0; index < words.size(); ++index) {
    // A shell's script, as in `sh -c 'ssh box ...'`, has words of its own.
    const bool is_script = index > 0 && (words[index - 1] == "-c" || words[index - 1] == "-lc");
    for (const std::string_view word : split(words[index], is_script ? ' ' : '\n')) {
      names.push_back(word.starts_with('-') ? std::string(word.substr(0, word.find('=')))
                                            : Path(word).filename().string());
    }
  }
  const auto has_one_of = [&](const auto& known) {
    return std::find_first_of(names.begin(), names.end(), std::begin(known), std::end(known)) !=
           names.end();
  };
  if (has_one_of(kRemoteLaunchers)) return Workers::Kind::kRemote;
  if (!has_one_of(kContainerLaunchers)) return Workers::Kind::kOurChildren;
  return has_one_of(kRemoteDaemonFlags) ? Workers::Kind::kRemote : Workers::Kind::kContainer;
}

Workers::Kind LlamaBenchCommand::workers() const {
  const Workers::Kind kind = workers_behind(words_);
  // An RPC worker may be on this very machine, and is no child of ours.
  return kind == Workers::Kind::kOurChildren && uses_rpc() ? Workers::Kind::kContainer : kind;
}

ProcessCommand LlamaBenchCommand::with(const std::vector<std::string>& arguments) const {
  // Under another locale some builds print decimal commas, which is not JSON.
  ProcessCommand command{.words = words_, .variables = {{"LC_ALL", "C"}}};
  command.words.insert(command.words.end(), arguments.begin(), arguments.end());
  return command;
}

ProcessCommand LlamaBenchCommand::for_round(const Workload& workload, std::string_view help) const {
  std::vector<std::string> arguments;
  const auto add = [&](const char* flag, const std::string& value) {
    arguments.insert(arguments.end(), {flag, value});
  };
  const auto add_required = [&](const char* flag, const std::string& value, std::string_view what) {
    if (help_line(help, flag).empty()) {
      throw Unavailable("this llama-bench has no {} flag, so it cannot set {}. Use a newer build.",
                        flag, what);
    }
    add(flag, value);
  };
  add("-m", llama_bench_model_path(workload.model));
  const bool is_deep = workload.depths != std::vector{0};
  const bool is_ik = is_deep && help_line(help, "-d").empty() && !help_line(help, "-gp").empty();
  if (is_ik) {
    arguments = join_words(arguments, depth_pairs(workload));
  } else {
    add("-p", size_list(workload.prompt_sizes));
    add("-n", size_list(workload.generation_sizes));
    if (is_deep) add_required("-d", size_list(workload.depths), "a depth");
  }
  add("-r", "1");
  add("-o", help_line(help, "-o").find("jsonl") != std::string_view::npos ? "jsonl" : "json");
  const bool has_numbered_switch = help_line(help, "-fa").find("<0|1>") != std::string_view::npos;
  const EngineSettings settings = workload.settings.value_or(EngineSettings{});
  arguments = join_words(arguments, searched_flags(settings, help, !has_numbered_switch));
  // A flag that is given twice means two tests, so the command's own is left to stand alone.
  if (!workload.settings && !sets("-t", "--threads")) add("-t", std::to_string(workload.threads));
  if (workload.kv_type != TensorType::kF16) {
    const std::string type = to_lower(type_name(workload.kv_type));
    if (!sets("-ctk", "--cache-type-k")) add_required("-ctk", type, "the KV cache type");
    if (!sets("-ctv", "--cache-type-v")) add_required("-ctv", type, "the KV cache type");
  }
  // Flash attention is the faster setting. Builds that offer "auto" choose it themselves.
  if (has_numbered_switch && !sets("-fa", "--flash-attn") &&
      !settings.contains("flash_attention")) {
    add("-fa", "1");
  }
  return with(arguments);
}

}  // namespace dyno
