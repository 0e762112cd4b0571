// Reads the statistics that `ollama run --verbose` prints after each reply.
#include "base/text.h"
#include "formats/bench_rows.h"
#include "formats/import_formats.h"
#include "formats/plain_text.h"

namespace dyno {
namespace {

// The model is the first word after "run" that is not a flag. It is empty if a flag that may take
// a value comes first, or if a script passed it as a variable.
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

// `before` is what precedes a command on its line, as in "me@box:~$ time" or "PS C:\\>".
bool follows_shell_prompt(std::string_view before) {
  for (const std::string_view sign : {"$", "%", "#", ">", "\u276f"}) {
    if (before.ends_with(sign)) return true;
  }
  return mentions(before, "$ ") || before.starts_with("\u279c");
}

// Follows the commands of a session. A reply's text may quote a command too, so where a line could
// be either, the model is left unknown.
class OllamaSession {
 public:
  const std::string& model() const { return model_; }
  void note_statistics() { awaits_statistics_ = false; }

  void read_line(std::string_view line) {
    if (mentions(line, "ollama run ")) {
      read_command(line);
    } else if (line.starts_with("/load ")) {  // plain_text has removed the ">>>" of the prompt.
      model_ = last_named_ = model_of_ollama_command(text_after(line, "/load "));
    } else if (line.starts_with("/set verbose")) {
      model_ = last_named_;
      awaits_statistics_ = true;
    }
    has_text_ = has_text_ || !trim(line).empty();
  }

 private:
  void read_command(std::string_view line) {
    const std::string_view before = trim(line.substr(0, line.find("ollama run ")));
    const bool has_prompt = follows_shell_prompt(before);
    const bool is_verbose = mentions(line, "--verbose");
    const bool is_prose = !has_prompt && !before.empty() && has_text_;
    if (is_prose && (!is_verbose || awaits_statistics_)) return;
    last_named_ = model_of_ollama_command(text_after(line, "ollama run "));
    if (awaits_statistics_ && !is_verbose) return;
    const bool is_sure =
        has_prompt || (is_verbose && !awaits_statistics_) || (!has_text_ && before.empty());
    model_ = is_sure || last_named_ == model_ ? last_named_ : "";
    awaits_statistics_ = is_verbose;
  }

  std::string model_;
  std::string last_named_;          // Its command prints statistics only after "/set verbose".
  bool awaits_statistics_ = false;  // Until the statistics come, lines belong to a reply.
  bool has_text_ = false;
};

// Reads "32768 token(s)".
int64_t ollama_count(std::string_view text) {
  return read_count(text.substr(0, text.find("token"))).value_or(0);
}

// `phase` names the test where its count is missing.
Result ollama_speed(std::string_view line, const std::string& model, const TestLabel& test,
                    FixedTest phase) {
  Result result = imported_speed("ollama");
  result.model = model;
  result.test = test.has_tokens() ? TestName::parse(test.name()) : phase;
  result.depth = test.depth;
  set_speed(text_between(line, "eval rate:", "tokens/s"), DecimalMark::kPoint, result);
  return result;
}

}  // namespace

std::vector<Result> read_ollama_verbose(const ImportedFile& file) {
  std::vector<Result> results;
  if (!mentions(file.text, "eval rate:")) return results;
  OllamaSession session;
  int64_t prompt_tokens = 0;
  int64_t generated_tokens = 0;
  for (std::string_view rest = file.text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    const bool is_prompt = mentions(line, "prompt eval ");
    if (mentions(line, "eval count:")) {
      (is_prompt ? prompt_tokens : generated_tokens) =
          ollama_count(text_after(line, "eval count:"));
    } else if (mentions(line, "eval rate:") && mentions(line, "tokens/s")) {
      session.note_statistics();
      // The first token of a reply comes from the prompt's own pass, so it has no decode speed.
      if (is_prompt) {
        results.push_back(
            ollama_speed(line, session.model(), {prompt_tokens}, FixedTest::kPrefill));
      } else if (generated_tokens != 1) {
        results.push_back(ollama_speed(line, session.model(), {0, generated_tokens, prompt_tokens},
                                       FixedTest::kDecode));
      }
      if (!is_prompt) prompt_tokens = generated_tokens = 0;
    } else {
      session.read_line(line);
    }
  }
  return results;
}

}  // namespace dyno
