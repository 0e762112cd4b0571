#include "commands/traffic/workloads/phrase_writer.h"

#include <algorithm>

#include "base/text.h"
#include "traffic_phrases.h"

namespace dyno::traffic {
namespace {

using Rules = std::map<std::string_view, std::vector<std::string_view>>;

std::vector<std::string_view> split_at(std::string_view text, std::string_view separator) {
  std::vector<std::string_view> parts;
  for (size_t start = 0; start <= text.size();) {
    const size_t end = std::min(text.find(separator, start), text.size());
    parts.push_back(text.substr(start, end - start));
    start = end + separator.size();
  }
  return parts;
}

Rules parse_rules() {
  Rules rules;
  const std::vector<std::string_view> sections = split_at(kTrafficPhrases, "\n== ");
  for (size_t index = 1; index < sections.size(); ++index) {
    const size_t name_end = sections[index].find('\n');
    const std::string_view body = trim(sections[index].substr(name_end));
    std::vector<std::string_view>& alternatives = rules[sections[index].substr(0, name_end)];
    if (body.find("\n--\n") != std::string_view::npos) {
      alternatives = split_at(body, "\n--\n");
      continue;
    }
    for (const std::string_view line : split(body, '\n')) {
      for (const std::string_view phrase : split(line, '|')) alternatives.push_back(trim(phrase));
    }
  }
  return rules;
}

}  // namespace

std::string PhraseWriter::write(std::string_view rule) {
  static const Rules rules = parse_rules();
  std::vector<std::string_view>& unused = unused_[rule];
  if (unused.empty()) unused = rules.at(rule);
  std::swap(unused[random_.below(std::ssize(unused))], unused.back());
  std::string_view rest = unused.back();
  unused.pop_back();
  std::string text;
  for (size_t start = rest.find("{{"); start != std::string_view::npos; start = rest.find("{{")) {
    const size_t end = rest.find("}}", start);
    text.append(rest.substr(0, start)).append(expand(rest.substr(start + 2, end - start - 2)));
    rest.remove_prefix(end + 2);
  }
  return text.append(rest);
}

std::string PhraseWriter::expand(std::string_view placeholder) {
  if (const std::optional<int64_t> most = parse_integer(placeholder)) {
    return std::to_string(2 + random_.below(*most - 1));
  }
  if (!placeholder.starts_with('=')) return write(placeholder);
  if (!kept_.contains(placeholder)) {
    // A digit at the end tells apart several choices from one rule.
    const std::string_view rule = placeholder.substr(1, placeholder.find_last_not_of("123456789"));
    std::string choice = write(rule);
    kept_[placeholder] = std::move(choice);
  }
  return kept_.at(placeholder);
}

std::string PhraseWriter::fill(std::string_view rule, std::string_view separator, size_t bytes) {
  std::string text;
  for (size_t count = 0; text.size() <= bytes; ++count) {
    forget_choices();
    text.append(count == 0 ? "" : separator).append(write(rule));
  }
  size_t end = 0;
  for (const std::string_view place : {"\n\n\n", "\n", ". ", " "}) {
    end = text.rfind(place, bytes) + 1;
    if (end >= bytes - bytes / 4) break;
  }
  return std::string(trim(std::string_view(text).substr(0, end == 0 ? bytes : end)));
}

}  // namespace dyno::traffic
