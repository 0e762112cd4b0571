#include "commands/common/command_line.h"

#include <CLI/CLI.hpp>
#include <algorithm>

#include "base/error.h"
#include "commands/common/outline.h"
#include "commands/common/print_run.h"

namespace dyno {
namespace {

constexpr const char* kShortHelp = R"(llm-dyno: a dynamometer for local LLM inference.

Start with: llm-dyno checkup

  checkup         This machine's ceilings, each engine against them, and a report
  bench MODEL     One table across engines
  predict MODEL   Whether it fits, and how fast it should run
  tune MODEL      The best plans or settings

'llm-dyno --help' lists every command.
)";

constexpr std::string_view kExampleLabel = "Example: ";

ArgumentOutline outline_of(const CLI::Option& option) {
  std::vector<std::string> spellings;
  for (const std::string& name : option.get_snames()) spellings.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) spellings.push_back("--" + name);
  if (spellings.empty()) spellings.push_back(option.get_name());
  return {spellings, option.get_items_expected_min() > 0 ? option.get_type_name() : "",
          option.get_description(), option.get_required(), option.get_expected_max() > 1};
}

CommandOutline outline_of(const CLI::App& app) {
  CommandOutline outline{app.get_name(), app.get_description(),
                         app.get_footer().substr(kExampleLabel.size())};
  for (const CLI::Option* option : app.get_options()) {
    outline.arguments.push_back(outline_of(*option));
  }
  for (const CLI::App* command : app.get_subcommands(nullptr)) {
    outline.commands.push_back(outline_of(*command));
  }
  return outline;
}

[[noreturn]] void refuse_usage(const CLI::App& app, const std::vector<std::string>& words,
                               const char* fault) {
  if (const std::string mistype = describe_mistype(outline_of(app), words); !mistype.empty()) {
    throw UsageError("{}", mistype);
  }
  std::string command = app.get_name();
  for (const CLI::App* level = &app; !level->get_subcommands().empty();) {
    level = level->get_subcommands().front();
    command += " " + level->get_name();
  }
  throw UsageError("{}. See '{} --help'.", fault, command);
}

}  // namespace

Command Command::add_command(const std::string& name, const std::string& summary,
                             const std::string& example) {
  CLI::App* app = app_.add_subcommand(name, summary);
  app->footer(fmt::format("{}llm-dyno {}", kExampleLabel, example));
  return {*app, chosen_};
}

void Command::require(const std::string& name, std::string& value, const std::string& help,
                      const std::string& placeholder) {
  app_.add_option(name, value, help)
      ->required()
      ->type_name(name.starts_with('-') ? placeholder : "");
}

void Command::allow(const std::string& name, std::string& value, const std::string& help) {
  app_.add_option(name, value, help)->type_name("");
}

void Command::allow_many(const std::string& name, std::vector<std::string>& values,
                         const std::string& help) {
  app_.add_option(name, values, help)->type_name("");
}

void Command::option(const std::string& names, const std::string& placeholder,
                     std::optional<std::string>& value, const std::string& help) {
  app_.add_option_function<std::string>(
          names, [&value](const std::string& text) { value = text; }, help)
      ->type_name(placeholder);
}

void Command::repeatable(const std::string& names, const std::string& placeholder,
                         std::vector<std::string>& values, const std::string& help) {
  app_.add_option(names, values, help)->allow_extra_args(false)->type_name(placeholder);
}

void Command::flag(const std::string& names, bool& value, const std::string& help) {
  app_.add_flag(names, value, help);
}

void Command::named_flag(const std::string& flag, const std::string& default_name,
                         std::optional<std::string>& value, const std::string& help) {
  // CLI11 also takes the next word as the name, which is right unless it may be a MODEL.
  const bool has_positionals =
      !app_.get_options([](const CLI::Option* option) { return option->get_positional(); }).empty();
  const auto take = [&value, default_name](const std::string& name) {
    value = name.empty() ? default_name : name;
  };
  if (has_positionals) {
    app_.add_flag(flag + "{" + default_name + "}", help)->each(take);
  } else {
    app_.add_option(flag, help)->expected(0, 1)->default_str(default_name)->each(take);
  }
}

void Command::on_run(const Action& action) {
  // The action owns the values that the options write to, so the callback keeps it alive.
  app_.callback([&chosen = chosen_, action] { chosen = action; });
}

ExitCode run_command_line(Invocation& invocation,
                          const std::function<void(Command&)>& declare_commands) {
  const std::vector<std::string>& arguments = invocation.arguments();
  CLI::App app("A dynamometer for local LLM inference.", "llm-dyno");
  app.set_version_flag("--version", "llm-dyno " DYNO_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  app.footer(fmt::format("{}llm-dyno checkup", kExampleLabel));
  Command::Action chosen;
  Command root(app, chosen);
  declare_commands(root);
  bool wants_manual = false;
  root.flag("--manual", wants_manual, "Print the man page, in roff");
  std::vector<std::string> words = arguments;
  const std::string first = words.empty() ? "" : words.front();
  if (first == "--complete") {  // The scripts in completions/ call this.
    print_output(completions(outline_of(app), {words.begin() + 1, words.end()}),
                 invocation.reporter());
    return kDone;
  }
  if (first == "help") {
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  // CLI11 would read "-ngl" as "-n gl".
  if (std::any_of(words.begin(), words.end(), is_engine_flag) &&
      !describe_mistype(outline_of(app), words).empty()) {
    refuse_usage(app, words, "");
  }
  try {
    app.parse(std::vector<std::string>(words.rbegin(), words.rend()));
  } catch (const CLI::ParseError& failure) {
    // CLI11 answers --help even beside a word that it does not know.
    if (failure.get_exit_code() != 0 || !describe_mistype(outline_of(app), words).empty()) {
      refuse_usage(app, words, failure.what());
    }
    return static_cast<ExitCode>(app.exit(failure));
  }
  if (wants_manual) {
    print_output(manual_page(outline_of(app), DYNO_VERSION), invocation.reporter());
    return kDone;
  }
  if (chosen) return chosen(invocation);
  print_output(arguments.empty() ? kShortHelp : app.help(), invocation.reporter());
  return arguments.empty() ? kDone : kWrongUsage;
}

}  // namespace dyno
