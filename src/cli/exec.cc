#include <unistd.h>

#include <algorithm>

#include "backends/plugin.h"
#include "base/environment.h"
#include "base/progress.h"
#include "cli/commands.h"
#include "cli/work_flags.h"

namespace dyno {
namespace {

struct ExecFlags {
  std::vector<std::string> command;
  TuningFlags tuning;
};

// llama.cpp does not tell a backend of these flags, and would neither map nor lock our copy.
void respect_mapped_weights(const std::vector<std::string>& words) {
  const auto flag = std::find_if(words.begin(), words.end(), [](const std::string& word) {
    return word == "-nr" || word == "--no-repack" || word == "--mlock" || word == "mlock" ||
           word == "mmap+mlock";
  });
  if (flag == words.end() || !environment_variable("LLM_DYNO_PLUGIN_REPACK").empty()) return;
  setenv("LLM_DYNO_PLUGIN_REPACK", "0", 1);
  print_warning(fmt::format(
      "with {}, the weights stay with llama.cpp and the plug-in runs only attention. Leave it out "
      "for our matrix products.",
      *flag));
}

// The program takes this process's place, and with it the terminal, signals and the exit code.
ExitCode run_exec(const ExecFlags& flags, const std::vector<std::string>& arguments) {
  // As typed: the parser would split a word such as "[a,b]".
  const auto mark = std::find(arguments.begin(), arguments.end(), "--");
  if (mark == arguments.end() || mark + 1 == arguments.end()) {
    throw UsageError(
        "name a program after '--', as in: llm-dyno exec -- llama-server -m model.gguf");
  }
  if (flags.tuning.tunes_at_startup()) {
    throw UsageError("the plug-in measures nothing. Run 'llm-dyno tune MODEL' first.");
  }
  const auto variables = plugin_variables(flags.tuning.profiles());
  const std::string displaced = environment_variable("GGML_BACKEND_PATH");
  if (!displaced.empty() && displaced != variables.at("GGML_BACKEND_PATH")) {
    print_warning(fmt::format("ggml takes one GGML_BACKEND_PATH, so {} is not loaded.", displaced));
  }
  for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
  std::vector<std::string> words(mark + 1, arguments.end());
  respect_mapped_weights(words);
  std::vector<char*> pointers(words.size() + 1);
  std::transform(words.begin(), words.end(), pointers.begin(),
                 [](std::string& word) { return word.data(); });

  execvp(pointers.front(), pointers.data());
  throw Error("cannot run {}: {}. Give the path of a llama.cpp program.", words.front(),
              describe_errno(errno));
}

}  // namespace

void add_exec_command(Command& root) {
  const auto flags = std::make_shared<ExecFlags>();
  Command command = root.add_command("exec", "Run a llama.cpp program on our kernels",
                                     "exec -- llama-server -m model.gguf");
  command.allow_many("COMMAND", flags->command, "After '--': the program, and its own arguments");
  flags->tuning.declare(command);
  command.on_run([flags](const auto& arguments) { return run_exec(*flags, arguments); });
}

}  // namespace dyno
