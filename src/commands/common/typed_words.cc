// Follows typed words through the outline, to complete the last or to find one that is mistyped.
#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "base/text.h"
#include "commands/common/outline.h"
#include "commands/common/print_run.h"

namespace dyno {
namespace {

struct TypedPlace {
  const CommandOutline* command;
  std::string path;                           // An example is "llm-dyno model show".
  const ArgumentOutline* awaiting = nullptr;  // This flag's value comes next.
  bool is_past_flags = false;                 // "--" has been typed.
  std::string unknown{};                      // The walk stopped at this word.
};

bool looks_like_flag(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9');
}

const ArgumentOutline* find_flag(const CommandOutline& command, std::string_view spelling) {
  for (const ArgumentOutline& argument : command.arguments) {
    if (std::count(argument.spellings.begin(), argument.spellings.end(), spelling) > 0) {
      return &argument;
    }
  }
  return nullptr;
}

// Returns false if the word is not known.
bool take_word(const std::string& word, TypedPlace& place) {
  if (std::exchange(place.awaiting, nullptr) != nullptr) return true;
  place.is_past_flags = place.is_past_flags || word == "--";
  if (place.is_past_flags) return true;
  if (is_engine_flag(word)) return find_flag(*place.command, word) != nullptr;
  if (looks_like_flag(word)) {
    const std::string spelling = word.substr(0, word[1] == '-' ? word.find('=') : 2);
    const ArgumentOutline* flag = find_flag(*place.command, spelling);
    if (flag != nullptr && spelling == word && !flag->placeholder.empty()) place.awaiting = flag;
    return flag != nullptr;
  }
  for (const CommandOutline& command : place.command->commands) {
    if (command.name != word) continue;
    place.command = &command;
    place.path += " " + word;
    return true;
  }
  return place.command->commands.empty();
}

TypedPlace follow_words(const CommandOutline& program, std::span<const std::string> words) {
  TypedPlace place{&program, program.name};
  for (const std::string& word : words) {
    if (take_word(word, place)) continue;
    place.unknown = word;
    break;
  }
  return place;
}

// Subcommands are included, so that "verify" finds "runtime verify".
std::vector<std::string> command_names(const CommandOutline& group) {
  std::vector<std::string> names;
  for (const CommandOutline& command : group.commands) {
    names.push_back(command.name);
    for (const CommandOutline& inner : command.commands) {
      names.push_back(command.name + " " + inner.name);
    }
  }
  return names;
}

std::vector<std::string> long_flags(const CommandOutline& command) {
  std::vector<std::string> flags;
  for (const ArgumentOutline& argument : command.arguments) {
    std::copy_if(argument.spellings.begin(), argument.spellings.end(), std::back_inserter(flags),
                 [](const std::string& spelling) { return spelling.starts_with("--"); });
  }
  return flags;
}

}  // namespace

bool is_engine_flag(std::string_view word) {
  constexpr std::string_view kFlags[] = {
      "-ngl",   "--n-gpu-layers", "--gpu-layers", "-fa",  "--flash-attn", "-ub",  "--ubatch-size",
      "-b",     "--batch-size",   "-sm",          "-ts",  "-mg",          "-dev", "-ot",
      "-ncmoe", "--n-cpu-moe",    "-nkvo",        "-mmp", "--no-mmap"};
  return std::count(std::begin(kFlags), std::end(kFlags), word) > 0;
}

std::string completions(const CommandOutline& program, const std::vector<std::string>& words) {
  if (words.empty()) return "";
  const TypedPlace place = follow_words(program, std::span(words).first(words.size() - 1));
  if (place.is_past_flags || !place.unknown.empty()) return "";
  std::string lines;
  const auto offer = [&](std::string_view word, std::string_view help) {
    if (word.starts_with(words.back())) lines += fmt::format("{}\t{}\n", word, help);
  };
  if (place.awaiting != nullptr) {
    if (place.awaiting->placeholder != "FORMAT") return "";
    for (const auto& format : kFormats) offer(format.first, "");
  } else if (words.back().starts_with('-')) {
    for (const ArgumentOutline& argument : place.command->arguments) {
      for (const std::string& spelling : argument.spellings) offer(spelling, argument.help);
    }
  } else {
    for (const CommandOutline& command : place.command->commands) {
      offer(command.name, command.summary);
    }
  }
  return lines;
}

std::string describe_mistype(const CommandOutline& program, const std::vector<std::string>& words) {
  const TypedPlace place = follow_words(program, words);
  if (place.unknown.empty()) return "";
  const bool is_flag = looks_like_flag(place.unknown);
  const std::string word = place.unknown.substr(0, place.unknown.find('='));
  const std::optional<std::string> closest =
      is_engine_flag(word) ? std::nullopt
                           : closest_word(word, is_flag ? long_flags(*place.command)
                                                        : command_names(*place.command));
  std::string hint = closest ? fmt::format("Did you mean '{}'? ", *closest) : "";
  if (place.command->name == "predict") {
    if (word == "-ngl" || word == "--n-gpu-layers") hint = "Here it is '--gpu-layers'. ";
    if (word == "-ub" || word == "--ubatch-size") hint = "Here it is '--ubatch'. ";
    if (word == "-ncmoe") hint = "Here it is '--cpu-experts'. ";
  } else if (is_engine_flag(word) && find_flag(*place.command, "--backend") != nullptr) {
    hint = fmt::format(
        "It is llama.cpp's, so put it in the backend's command, as in --backend \"{} {} ...\". ",
        place.command->name == "traffic" ? "llama-server=llama-server" : "llama-bench=llama-bench",
        word);
  }
  if (hint.empty() && place.command->example.find(" -- ") != std::string::npos) {
    hint = "Put '--' before the program whose flag it is. ";
  }
  return fmt::format("'{}' has no {} '{}'. {}See '{} --help'.", place.path,
                     is_flag ? "flag" : "command", word, hint, place.path);
}

}  // namespace dyno
