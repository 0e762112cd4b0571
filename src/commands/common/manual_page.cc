#include <fmt/format.h>

#include "base/text.h"
#include "commands/common/outline.h"

namespace dyno {
namespace {

constexpr std::string_view kManualOpening = R"(.TH LLM-DYNO 1 "" "llm-dyno {}" "User Commands"
.nh
.ad l
.SH NAME
llm-dyno \- a dynamometer for local LLM inference
.SH SYNOPSIS
.B llm\-dyno
.IR COMMAND " [" ARGUMENT ]...
.br
.B llm\-dyno
.RI [ COMMAND ]
.B \-\-help
.br
.B llm\-dyno \-\-version
.SH DESCRIPTION
Measures how fast this machine can go, and how near each engine comes to that on a GGUF model.
Start with
.BR "llm\-dyno checkup" .
Results go to standard output, and progress and warnings to standard error.
.SH COMMANDS
)";

constexpr std::string_view kManualEnding = R"(.SH EXIT STATUS
The first that applies: 130 interrupted, with finished results kept; 2 wrong usage; 3 a slowdown or
a missed target that was to be gated on; 1 failed, in whole or in part; 0 done.
.SH FILES
Results, baselines and profiles are kept in
.IR $XDG_DATA_HOME/llm\-dyno ,
and what can be made again in
.IR $XDG_CACHE_HOME/llm\-dyno ;
or both under
.B LLM_DYNO_HOME
if that is set.
.SH SEE ALSO
The whole manual is in
.I share/doc/llm\-dyno
under the installation's prefix. Its
.I docs/commands.md
lists every environment variable and limit.
)";

std::string roff_text(std::string_view text) {
  std::string escaped(text);
  for (const auto& [plain, spelled] :
       {std::pair{"\\", "\\e"}, {"-", "\\-"}, {"'", "\\(aq"}, {"\"", "\\(dq"}, {"\n", " "}}) {
    escaped = replace_all(escaped, plain, spelled);
  }
  return "\\&" + escaped;  // Otherwise roff takes a leading full stop for a request.
}

std::string manual_section(const CommandOutline& command, const std::string& path) {
  std::string text;
  for (const CommandOutline& inner : command.commands) {
    text += manual_section(inner, path + " " + inner.name);
  }
  if (!text.empty()) return text;
  std::string usage = path;
  for (const ArgumentOutline& argument : command.arguments) {
    if (argument.spellings.back() == "--help") continue;
    const std::string value = argument.placeholder.empty() ? "" : " " + argument.placeholder;
    if (argument.is_positional() || argument.is_required) {
      const std::string word = argument.spellings.front() + value;
      usage += " " + (argument.is_required ? word : "[" + word + "]");
      usage += argument.repeats ? "..." : "";
    }
    text += fmt::format(".TP\n\\fB{}\\fI{}\\fR\n{}\n", roff_text(join(argument.spellings, ", ")),
                        roff_text(value), roff_text(argument.help));
  }
  return fmt::format(".SS \"{}\"\n{}.\n{}.PP\nExample: \\fB{}\\fR\n", roff_text(usage),
                     roff_text(command.summary), text, roff_text(command.example));
}

}  // namespace

std::string manual_page(const CommandOutline& program, const std::string& version) {
  return fmt::format(kManualOpening, version) + manual_section(program, program.name) +
         std::string(kManualEnding);
}

}  // namespace dyno
