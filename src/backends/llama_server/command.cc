#include "backends/llama_server/command.h"

#include <algorithm>

#include "backends/launch/scripts.h"
#include "backends/llama_bench/command.h"
#include "base/error.h"
#include "base/os/environment.h"
#include "base/text.h"

namespace dyno {
namespace {

// These choose the model, or say who may reach the server.
constexpr std::string_view kFlagsOfOurs[] = {"-m",
                                             "--model",
                                             "-hf",
                                             "-hfr",
                                             "--hf-repo",
                                             "-mu",
                                             "--model-url",
                                             "-dr",
                                             "--docker-repo",
                                             "--models-dir",
                                             "--models-preset",
                                             "--host",
                                             "--port",
                                             "--api-key",
                                             "--api-key-file",
                                             "--api-prefix",
                                             "--ssl-key-file",
                                             "--ssl-cert-file",
                                             "--connect"};

// llama.cpp takes "--n_gpu_layers" for "--n-gpu-layers".
std::string flag_in(const std::string& word) {
  return word.starts_with("--") ? replace_all(word.substr(0, word.find('=')), "_", "-") : word;
}

void refuse_other_users(std::span<const std::string> launcher) {
  for (const std::string& word : launcher) {
    const Path name = Path(word).filename();
    if (name != "sudo" && name != "doas" && name != "pkexec") continue;
    throw UsageError("a server that {} starts could not be stopped again. Leave it out.", word);
  }
}

}  // namespace

LlamaServerCommand::LlamaServerCommand(const std::string& text) : words_(split_words(text)) {
  if (words_.empty()) throw UsageError("--backend llama-server= needs a command after the '='.");
  for (std::string& word : words_) word = expand_home(word).string();
  if (words_[0].starts_with('-')) words_.emplace(words_.begin(), kLlamaServerProgram);
  if (words_[0] == kLlamaServerProgram && has_only_llama_app(words_[0])) {
    words_[0] = kLlamaAppProgram;
  }
  if (is_llama_app(words_[0]) && (words_.size() == 1 || words_[1].starts_with('-'))) {
    words_.emplace(words_.begin() + 1, "serve");
  }
  // The program's name marks where its flags begin. Without it, the first word is the program.
  bool is_named = false;
  for (size_t index = 0; index < words_.size(); ++index) {
    const bool is_app =
        is_llama_app(words_[index]) && index + 1 < words_.size() && words_[index + 1] == "serve";
    const bool is_value = is_named && words_[index - 1].starts_with('-');
    if (is_app || (!is_value && Path(words_[index]).stem() == kLlamaServerProgram)) {
      is_named = true;
      program_ = index;
      first_flag_ = index + (is_app ? 2 : 1);
    }
  }
  refuse_other_users(std::span(words_).first(program_ + 1));
  const Workers::Kind launcher = workers_behind(words_);
  if (launcher == Workers::Kind::kRemote || (launcher == Workers::Kind::kContainer && !is_named)) {
    throw UsageError(
        "this llama-server could not be reached on loopback and stopped from here. Start it "
        "yourself and use --backend openai=URL, or name the program in a container that shares "
        "this host's network, as in: llama-server='toolbox run -c BOX llama-server'");
  }
  for (const std::string_view flag : kFlagsOfOurs) {
    if (!sets({flag})) continue;
    throw UsageError(
        "take {} out of the llama-server command: llm-dyno gives it the model, and a private "
        "address and key.",
        flag);
  }
}

std::optional<std::string> LlamaServerCommand::value_of(
    std::initializer_list<std::string_view> flags) const {
  for (size_t index = words_.size(); index-- > first_flag_;) {
    if (std::count(flags.begin(), flags.end(), flag_in(words_[index])) == 0) continue;
    return index + 1 < words_.size() ? words_[index + 1] : "";
  }
  return std::nullopt;
}

bool LlamaServerCommand::sets_speculation() const {
  return sets({"-md", "--model-draft", "--spec-draft-model", "-hfd", "-hfrd", "--hf-repo-draft",
               "--spec-draft-hf", "--spec-type", "--spec-default"});
}

RunEvidence LlamaServerCommand::evidence() const {
  RunEvidence evidence;
  evidence.read_flags(std::span(words_).subspan(first_flag_));
  return evidence;
}

// An RPC worker may be on this very machine, and is no child of ours.
Workers::Kind LlamaServerCommand::workers() const {
  return evidence().uses_workers ? Workers::Kind::kContainer : workers_behind(words_);
}

bool LlamaServerCommand::is_bare_program() const {
  const std::optional<Path> file = find_program(words_.front());
  return program_ == 0 && file && !read_file(*file, 2).value_or("#!").starts_with("#!") &&
         (is_llama_app(*file) || file->stem() == kLlamaServerProgram);
}

ProcessCommand LlamaServerCommand::with(const std::vector<std::string>& arguments,
                                        const std::map<std::string, std::string>& variables) const {
  const bool is_contained = workers_behind(words_) == Workers::Kind::kContainer;
  const auto program = words_.begin() + static_cast<int64_t>(is_contained ? program_ : 0);
  std::vector<std::string> words(program, words_.end());
  words.insert(words.end(), arguments.begin(), arguments.end());
  return supervised({{words_.begin(), program}}, words, {variables});
}

}  // namespace dyno
