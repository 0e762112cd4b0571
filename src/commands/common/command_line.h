#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "measure/invocation.h"

namespace CLI {
class App;
}

namespace dyno {

enum ExitCode { kDone = 0, kFailed = 1, kWrongUsage = 2, kGateFailed = 3, kInterrupted = 130 };

// Declares a command's arguments. It keeps CLI11, which is slow to compile, in one file. Values
// arrive as text, and the commands check them, with messages that say what to type.
class Command {
 public:
  using Action = std::function<ExitCode(Invocation& invocation)>;

  Command(CLI::App& app, Action& chosen) : app_(app), chosen_(chosen) {}

  Command add_command(const std::string& name, const std::string& summary,
                      const std::string& example);

  // Declares a required positional argument, or a required option if `name` starts with a dash.
  void require(const std::string& name, std::string& value, const std::string& help,
               const std::string& placeholder = "TEXT");
  // Declares a positional argument that may be left out.
  void allow(const std::string& name, std::string& value, const std::string& help);
  void allow_many(const std::string& name, std::vector<std::string>& values,
                  const std::string& help);
  void option(const std::string& names, const std::string& placeholder,
              std::optional<std::string>& value, const std::string& help);
  void repeatable(const std::string& names, const std::string& placeholder,
                  std::vector<std::string>& values, const std::string& help);
  void flag(const std::string& names, bool& value, const std::string& help);
  // Declares a flag that may be given a name after an "=".
  void named_flag(const std::string& flag, const std::string& default_name,
                  std::optional<std::string>& value, const std::string& help);
  void on_run(const Action& action);

 private:
  CLI::App& app_;
  Action& chosen_;
};

// Parses the arguments and runs the command that they name.
ExitCode run_command_line(Invocation& invocation,
                          const std::function<void(Command&)>& declare_commands);

}  // namespace dyno
