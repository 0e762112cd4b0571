#include "cli/command_line.h"

#include <CLI/CLI.hpp>

#include "base/error.h"
#include "output/render.h"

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

}  // namespace

Command Command::add_command(const std::string& name, const std::string& summary,
                             const std::string& example) {
  CLI::App* app = app_.add_subcommand(name, summary);
  app->footer("Example: llm-dyno " + example);
  return {*app, chosen_};
}

void Command::require(const std::string& name, std::string& value, const std::string& help) {
  app_.add_option(name, value, help)->required()->type_name(name.starts_with('-') ? "TEXT" : "");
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

ExitCode run_command_line(const std::vector<std::string>& arguments,
                          const std::function<void(Command&)>& declare_commands) {
  CLI::App app("A dynamometer for local LLM inference.", "llm-dyno");
  app.set_version_flag("--version", "llm-dyno " DYNO_VERSION);
  app.require_subcommand(0, 1);
  app.get_formatter()->column_width(32);
  app.footer("Start with: llm-dyno checkup");
  Command::Action chosen;
  Command root(app, chosen);
  declare_commands(root);
  try {
    app.parse(std::vector<std::string>(arguments.rbegin(), arguments.rend()));
  } catch (const CLI::ParseError& failure) {
    if (failure.get_exit_code() == 0) return static_cast<ExitCode>(app.exit(failure));
    std::string command = "llm-dyno";
    for (const CLI::App* level = &app; !level->get_subcommands().empty();) {
      level = level->get_subcommands().front();
      command += " " + level->get_name();
    }
    throw UsageError("{}. See '{} --help'.", failure.what(), command);
  }
  if (chosen) return chosen(arguments);
  print_output(arguments.empty() ? kShortHelp : app.help());
  return arguments.empty() ? kDone : kWrongUsage;
}

}  // namespace dyno
