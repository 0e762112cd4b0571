#include <algorithm>

#include "backends/llama_bench/plugin.h"
#include "backends/runtime/runtime_backend.h"
#include "backends/runtime/runtime_tuning.h"
#include "base/os/environment.h"
#include "base/os/process.h"
#include "base/reporter.h"
#include "base/text.h"
#include "commands/commands.h"
#include "commands/common/flag_values.h"
#include "commands/common/work_flags.h"
#include "hardware/survey.h"
#include "measure/invocation.h"
#include "model/arch/model_shape.h"

namespace dyno {
namespace {

struct ExecFlags {
  std::vector<std::string> command;
  TuningFlags tuning;
};

// llama.cpp does not tell a backend of these flags, and would neither map nor lock our copy.
void respect_mapped_weights(const std::vector<std::string>& words, Reporter& reporter) {
  const auto flag = std::find_if(words.begin(), words.end(), [](const std::string& word) {
    return word == "-nr" || word == "--no-repack" || word == "--mlock" || word == "mlock" ||
           word == "mmap+mlock";
  });
  if (flag == words.end() || !environment_variable("LLM_DYNO_PLUGIN_REPACK").empty()) return;
  set_environment_variable("LLM_DYNO_PLUGIN_REPACK", "0");
  reporter.warning(fmt::format(
      "with {}, the weights stay with llama.cpp and the plug-in runs only attention. Leave it out "
      "for our matmuls.",
      *flag));
}

// Reads an option as llama.cpp does: the last flag wins, and the variable applies if there is none.
// A list gives its first value.
std::string llama_option(const std::vector<std::string>& words, std::string_view flag,
                         std::string_view long_flag, const char* variable) {
  std::string value = environment_variable(variable);
  for (size_t index = 1; index + 1 < words.size(); ++index) {
    if (words[index] == flag || words[index] == long_flag) value = words[index + 1];
  }
  return value.substr(0, value.find(','));
}

// Gives the positions that the program's KV cache will have, which is all that the model was
// trained for unless the command says otherwise.
int64_t program_context(const std::vector<std::string>& words, const GgufModel& model) {
  constexpr int64_t kUsualContext = 4096;
  const auto given = [&](const char* flag, const char* long_flag, const char* variable) {
    const std::string text = llama_option(words, flag, long_flag, variable);
    return std::clamp<int64_t>(parse_integer(text).value_or(0), 0, kMaxTokens);
  };
  if (const int64_t size = given("-c", "--ctx-size", "LLAMA_ARG_CTX_SIZE"); size > 0) return size;
  if (Path(words.front()).filename().string().ends_with("bench")) {
    return kUsualContext + given("-d", "--n-depth", "LLAMA_ARG_N_DEPTH");
  }
  return std::max<int64_t>(kUsualContext, read_shape(model).trained_context);
}

// Weights are widened only if the command names one model, and that leaves memory to spare.
int64_t settle_program_layout(const std::vector<std::string>& words) {
  int models = 0;
  for (size_t index = 1; index + 1 < words.size(); ++index) {
    if (words[index] != "-m" && words[index] != "--model" && words[index] != "-md" &&
        words[index] != "--model-draft") {
      continue;
    }
    models += static_cast<int>(split(words[index + 1], ',').size());
  }
  try {
    if (models <= 1) {
      const GgufModel model(llama_option(words, "-m", "--model", "LLAMA_ARG_MODEL"));
      return settle_plugin_layout(&model, {TensorType::kF16, program_context(words, model)},
                                  free_memory_bytes());
    }
  } catch (const Error&) {
    // The program itself says what is wrong with the file, if it needs one.
  }
  return settle_plugin_layout(nullptr, {}, 0);
}

// Tunes for decode and for a full micro-batch, each on the threads that the program will use. If
// the command names no file, as with -hf or a router, common shapes are tuned instead.
void tune_for_program(const std::vector<std::string>& words, const Path& profiles,
                      int64_t weight_limit_bytes, Invocation& invocation) {
  constexpr int kUsualMicroBatch = 512;
  const auto count = [&](const char* flag, const char* long_flag, const char* variable, int usual) {
    const int64_t given = parse_integer(llama_option(words, flag, long_flag, variable)).value_or(0);
    return given > 0 && given <= kMaxThreads ? static_cast<int>(given) : usual;
  };
  std::error_code ignored;
  const std::string model = llama_option(words, "-m", "--model", "LLAMA_ARG_MODEL");
  protocol::Tune decode{
      .model = std::filesystem::is_regular_file(model, ignored) ? model : "",
      .threads =
          count("-t", "--threads", "LLAMA_ARG_THREADS", survey_machine().placement.default_threads),
      .kv_type = "f16",
      .context = kUsualMicroBatch,
      .sequence_counts = {1},
      .prompt_sizes = {count("-ub", "--ubatch-size", "LLAMA_ARG_UBATCH", kUsualMicroBatch)},
      .profiles = profiles.string(),
      .budget_seconds = kStartupBudgetSeconds,
      .weight_limit_bytes = weight_limit_bytes};
  protocol::Tune prompt = decode;
  prompt.threads = count("-tb", "--threads-batch", "LLAMA_ARG_THREADS_BATCH", decode.threads);
  prompt.sequence_counts.clear();
  invocation.warn_of_unreadable_runtimes();
  const Runtime runtime = find_runtime(BackendSpec::own_cpu_engine());
  if (prompt.threads != decode.threads) decode.prompt_sizes.clear();
  tune_at_startup(runtime, decode, invocation.reporter());
  if (prompt.threads != decode.threads) tune_at_startup(runtime, prompt, invocation.reporter());
}

// The program takes this process's place, and with it the terminal, signals and the exit code.
ExitCode run_exec(const ExecFlags& flags, Invocation& invocation) {
  const std::vector<std::string>& arguments = invocation.arguments();
  // The words are taken as typed, because the parser would split one such as "[a,b]".
  const auto mark = std::find(arguments.begin(), arguments.end(), "--");
  if (mark == arguments.end() || mark + 1 == arguments.end()) {
    throw UsageError(
        "name a program after '--', as in: llm-dyno exec -- llama-server -m model.gguf");
  }
  const std::vector<std::string> words(mark + 1, arguments.end());
  const int64_t weight_limit_bytes = settle_program_layout(words);
  const auto variables = plugin_variables(flags.tuning.profiles(), weight_limit_bytes);
  const std::string displaced = environment_variable("GGML_BACKEND_PATH");
  if (!displaced.empty() && displaced != variables.at("GGML_BACKEND_PATH")) {
    invocation.reporter().warning(
        fmt::format("ggml takes one GGML_BACKEND_PATH, so {} is not loaded.", displaced));
  }
  if (flags.tuning.tunes_at_startup()) {
    tune_for_program(words, flags.tuning.profiles(), weight_limit_bytes, invocation);
  }
  for (const auto& [name, value] : variables) set_environment_variable(name, value);
  respect_mapped_weights(words, invocation.reporter());
  const std::error_code failure = replace_process(words);
  throw Error("cannot run {}: {}. Give the path of a llama.cpp program.", words.front(),
              failure.message());
}

}  // namespace

void add_exec_command(Command& root) {
  const auto flags = std::make_shared<ExecFlags>();
  Command command = root.add_command("exec", "Run a llama.cpp program on our kernels",
                                     "exec -- llama-server -m model.gguf");
  command.allow_many("COMMAND", flags->command, "After '--': the program, and its own arguments");
  flags->tuning.declare(command);
  command.on_run([flags](Invocation& invocation) { return run_exec(*flags, invocation); });
}

}  // namespace dyno
