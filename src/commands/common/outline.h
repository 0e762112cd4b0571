#pragma once

#include <string>
#include <vector>

// An outline of the declared commands, from which the man page, completions and suggestions are
// made.
namespace dyno {

struct ArgumentOutline {
  std::vector<std::string> spellings;  // A flag has its dashes; a positional has its name.
  std::string placeholder;             // It is empty for a flag that takes no value.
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

// Gives the man page, in roff.
std::string manual_page(const CommandOutline& program, const std::string& version);

// Lists each command, flag or value that the last word may become, with a tab and its help. The
// list is empty where the shell should offer files.
std::string completions(const CommandOutline& program, const std::vector<std::string>& words);

// Whether it is one of llama.cpp's flags that people type from habit.
bool is_engine_flag(std::string_view word);

// Names the first unknown word, and any known one that is close. The text is empty if all words are
// known.
std::string describe_mistype(const CommandOutline& program, const std::vector<std::string>& words);

}  // namespace dyno
