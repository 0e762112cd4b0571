#include "commands/tune/settings/recipe.h"

#include <fmt/format.h>

#include "base/text.h"

namespace dyno {
namespace {

std::string context_remark(std::optional<int> tried_context) {
  if (!tried_context) return "";
  return fmt::format(" This split leaves room for a context of {}; for more, search again with -d.",
                     *tried_context);
}

}  // namespace

// Without -np, llama-server makes room for four slots, and the settings were tried with one.
std::vector<Advice> llama_server_recipe(const ModelSource& source, const EngineSettings& settings,
                                        std::optional<int> tried_context) {
  std::string command = fmt::format("llama-server -m {} -np 1", shell_word(source.file().string()));
  if (tried_context) command += fmt::format(" -c {}", *tried_context);
  for (const std::string& word : llama_server_flags(settings)) {
    command += " " + word;
  }
  return {{AdviceCode::kCommand, "",
           fmt::format("The settings were tried with one slot.{} Serve it with:\n{}",
                       context_remark(tried_context), command)}};
}

// A model from Ollama's library is named, since a Modelfile that starts from the bare GGUF file
// would lose its template and parameters.
std::vector<Advice> ollama_recipe(const ModelSource& source, const EngineSettings& settings,
                                  std::optional<int> tried_context) {
  const bool is_ollamas = source.file().filename().string().starts_with("sha256-") &&
                          !source.name().starts_with("sha256-");
  std::vector<std::string> parameters;
  if (tried_context) parameters.push_back(fmt::format("PARAMETER num_ctx {}", *tried_context));
  for (const EngineSetting& setting : kEngineSettings) {
    if (setting.ollama_option != nullptr && settings.contains(setting.key)) {
      parameters.push_back(
          fmt::format("PARAMETER {} {}", setting.ollama_option, settings.at(setting.key)));
    }
  }
  std::vector<Advice> recipe;
  if (!parameters.empty()) {
    recipe.push_back(
        {AdviceCode::kModelfile, "",
         fmt::format("Save this as Modelfile, and run 'ollama create tuned'.{}\nFROM {}\n{}",
                     context_remark(tried_context),
                     is_ollamas ? source.name() : fmt::format("\"{}\"", source.file().string()),
                     join(parameters, "\n"))});
  }
  std::string server = "OLLAMA_NUM_PARALLEL=1 ";
  for (const auto& [name, value] : ollama_variables(settings)) {
    server += fmt::format("{}={} ", name, value);
  }
  recipe.push_back({AdviceCode::kCommand, "",
                    "The settings were tried with one slot. Start the server with:\n" + server +
                        "ollama serve"});
  return recipe;
}

}  // namespace dyno
