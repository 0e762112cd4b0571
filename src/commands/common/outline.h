#pragma once

#include <string>
#include <vector>

// The commands as they were declared, and what is made of that: the manual, completions and
// suggestions.
namespace dyno {

struct ArgumentOutline {
  std::vector<std::string> spellings;  // With their dashes; or the name of a positional one.
  std::string placeholder;             // Empty if it takes no word after it.
  std::string help;
  bool is_required = false;
  bool repeats = false;

  bool is_positional() const { return !spellings.front().starts_with('-'); }
};

struct CommandOutline {
  std::string name;
  std::string summary;
  std::string example;
  std::vector<ArgumentOutline> arguments{};
  std::vector<CommandOutline> commands{};
};

// In roff, for man.
std::string manual_page(const CommandOutline& program, const std::string& version);

// A line for each command, flag or value that the last word may become: it, a tab, and its help.
// None where a shell should offer files.
std::string completions(const CommandOutline& program, const std::vector<std::string>& words);

// Names the first word that is no command or flag, and the nearest that is. Empty if there is none.
std::string describe_mistype(const CommandOutline& program, const std::vector<std::string>& words);

}  // namespace dyno
