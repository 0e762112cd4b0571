#include "backends/launch/scripts.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "launch_scripts.h"

namespace dyno {
namespace {

// The supervisor needs some limit, and this one is never reached.
constexpr int kNeverSeconds = 999'999'999;

// A semicolon after one of these would be a syntax error.
bool continues_on_next_line(std::string_view line) {
  constexpr std::string_view kOpenEndings[] = {" do", " then", " else", " in", "{", "|", "&", ";"};
  const std::string spaced = " " + std::string(line);
  return std::any_of(std::begin(kOpenEndings), std::end(kOpenEndings),
                     [&](std::string_view ending) { return spaced.ends_with(ending); });
}

void add_script_arguments(const std::map<std::string, std::string>& variables,
                          const std::vector<std::string>& rest, std::vector<std::string>& words) {
  for (const auto& [name, value] : variables) words.push_back(fmt::format("{}={}", name, value));
  words.emplace_back("--");
  words.insert(words.end(), rest.begin(), rest.end());
}

[[noreturn]] void throw_unreachable(const Launcher& launcher, const CapturedOutput& output) {
  const std::string ending = last_lines(output.text, 8);
  if (launcher.ssh && output.exit.code == kSshFailureCode) {
    const bool is_host_key = output.text.find("Host key verification failed") != std::string::npos;
    throw Error("ssh cannot log in without asking. {} It says:\n{}",
                is_host_key
                    ? "Its host key is unknown or has changed: check it with plain ssh first."
                    : "Check that plain ssh gets there with a key.",
                ending);
  }
  throw Error("its launcher or shell {}. It says:\n{}", output.exit.describe(), ending);
}

}  // namespace

std::string on_one_line(std::string_view script) {
  std::string joined;
  std::string_view separator;
  for (const std::string_view raw : split(script, '\n')) {
    const std::string_view line = trim(raw);
    if (line.empty() || line.starts_with('#')) continue;
    joined.append(separator).append(line);
    separator = continues_on_next_line(line) ? " " : "; ";
  }
  return joined;
}

const std::string& supervisor_script() {
  static const std::string script = on_one_line(kSupervisorSource);
  return script;
}

ProcessCommand supervised(const Launcher& launcher, const std::vector<std::string>& program,
                          const Supervision& supervision) {
  if (launcher.is_direct()) {  // ChildProcess itself ends a direct child.
    ProcessCommand command = launcher.command(program);
    command.variables = supervision.variables;
    return command;
  }
  std::vector<std::string> words{
      "sh",
      "-c",
      supervisor_script(),
      "llm-dyno-supervisor",
      std::to_string(supervision.silence_seconds > 0 ? supervision.silence_seconds : kNeverSeconds),
      supervision.port == 0 ? "-" : fmt::format("{:04X}", supervision.port)};
  add_script_arguments(supervision.variables, program, words);
  return launcher.command(words);
}

HostFacts inspect_host(const Launcher& launcher,
                       const std::map<std::string, std::string>& variables,
                       const std::vector<std::string>& candidates) {
  std::vector<std::string> words{"sh", "-c", on_one_line(kInspectorSource), "llm-dyno-inspector"};
  add_script_arguments(variables, candidates, words);
  const CapturedOutput output = run_briefly(launcher.command(words), "heard");
  if (!output.exit.succeeded()) throw_unreachable(launcher, output);
  HostFacts facts;
  bool passes_input = false;
  for (const std::string_view line : split(output.text, '\n')) {
    const size_t mark = line.find(kScriptMark);
    const size_t equals = line.find('=', mark);
    if (equals == std::string_view::npos) continue;
    const std::string name(line.substr(0, equals).substr(mark + kScriptMark.size()));
    const std::string value(trim(line.substr(equals + 1)));
    if (name == "input") {
      passes_input = true;
    } else if (name == "program") {
      facts.program = value;
    } else {
      facts.versions[name] = value;
    }
  }
  if (!passes_input) {
    throw Error(
        "its launcher does not pass standard input on, so what it starts could not be stopped. Add "
        "its flag for that, such as -i.");
  }
  if (facts.program.empty()) {
    throw Unavailable("it has no {}. Give the program's path in the plan.",
                      join(candidates, ", and no "));
  }
  return facts;
}

std::string shell_text(const ProcessCommand& command) {
  const std::string& script = supervisor_script();
  std::vector<std::string> words;
  words.reserve(command.variables.size() + command.words.size());
  for (const auto& [name, value] : command.variables) {
    words.push_back(name + "=" + shell_word(value));
  }
  for (std::string word : command.words) {
    if (const size_t start = word.find(script); start != std::string::npos) {
      word.replace(start, script.size(), kSupervisorName);
    }
    // A remote command has single quotes already, and reads better inside double quotes.
    const bool is_remote =
        word.find('\'') != std::string::npos && word.find_first_of("\"$`\\!") == std::string::npos;
    words.push_back(is_remote ? fmt::format("\"{}\"", word) : shell_word(word));
  }
  return join(words, " ");
}

}  // namespace dyno
