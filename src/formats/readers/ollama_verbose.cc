// The statistics that `ollama run --verbose` prints after each reply.
#include "base/text.h"
#include "formats/bench_rows.h"
#include "formats/import_formats.h"
#include "formats/plain_text.h"

namespace dyno {
namespace {

// The model is the first word after "run" that is no flag. It is empty if a flag that may take a
// value comes first, or if a script passed it as a variable.
std::string model_of_ollama_command(std::string_view arguments) {
  for (const std::string_view word : split(excerpt_of(arguments, 1024), ' ')) {
    if (word.empty() || word == "--verbose" || (word.starts_with("--") && mentions(word, "="))) {
      continue;
    }
    std::string name(word);
    std::erase_if(name, [](char letter) { return mentions("\"'`", {&letter, 1}); });
    return name.starts_with('-') || mentions_any(name, "$|<") ? "" : name;
  }
  return "";
}

// Reads "32768 token(s)".
int64_t ollama_count(std::string_view text) {
  return read_count(text.substr(0, text.find("token"))).value_or(0);
}

}  // namespace

std::vector<Result> read_ollama_verbose(const ImportedFile& file) {
  std::vector<Result> results;
  if (!mentions(file.text, "eval rate:")) return results;
  std::string model;
  int64_t prompt_tokens = 0;
  int64_t generated_tokens = 0;
  for (std::string_view rest = file.text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    const bool is_prompt = mentions(line, "prompt eval ");
    if (mentions(line, "eval count:")) {
      (is_prompt ? prompt_tokens : generated_tokens) =
          ollama_count(text_after(line, "eval count:"));
    } else if (mentions(line, "eval rate:") && mentions(line, "tokens/s")) {
      Result& result = results.emplace_back(imported_speed("ollama"));
      const TestLabel test =
          is_prompt ? TestLabel{prompt_tokens} : TestLabel{0, generated_tokens, prompt_tokens};
      result.model = model;
      result.test = test.has_tokens() ? test.name() : (is_prompt ? "prefill" : "decode");
      result.depth = test.depth;
      set_speed(text_between(line, "eval rate:", "tokens/s"), DecimalMark::kPoint, result);
      if (!is_prompt) prompt_tokens = generated_tokens = 0;
    } else if (mentions(line, "ollama run ")) {
      model = model_of_ollama_command(text_after(line, "ollama run "));
    } else if (line.starts_with("/load ")) {  // plain_text has removed the ">>>" of the prompt.
      model = model_of_ollama_command(text_after(line, "/load "));
    }
  }
  return results;
}

}  // namespace dyno
