#include "render/shared_notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "base/text.h"

namespace dyno {
namespace {

// Gives "a, b: ", or nothing if the owners have no labels.
std::string labels_of(const std::vector<size_t>& owners, const std::vector<LabelledText>& texts) {
  std::vector<std::string> labels;
  for (const size_t owner : owners) {
    const std::string& label = texts[owner].label;
    if (label.empty() || std::count(labels.begin(), labels.end(), label) > 0) continue;
    labels.push_back(label);
  }
  return labels.empty() ? "" : join(labels, ", ") + ": ";
}

}  // namespace

std::vector<std::string> each_part_once(const std::vector<LabelledText>& texts,
                                        std::string_view separator, SharedParts place) {
  std::map<std::string, std::vector<size_t>> owners;
  for (size_t index = 0; index < texts.size(); ++index) {
    for (const std::string& part : texts[index].parts) owners[part].push_back(index);
  }
  std::vector<std::string> lines;
  for (size_t index = 0; index < texts.size(); ++index) {
    std::map<std::pair<int64_t, std::vector<size_t>>, std::vector<std::string>> by_owners;
    const bool is_first = place == SharedParts::kFirst;
    for (const std::string& part : texts[index].parts) {
      const std::vector<size_t>& all = owners.at(part);
      const int64_t order = is_first ? -std::ssize(all) : std::ssize(all);
      if ((is_first ? all.front() : all.back()) == index) by_owners[{order, all}].push_back(part);
    }
    for (const auto& [key, parts] : by_owners) {
      lines.push_back(labels_of(key.second, texts) + join(parts, separator));
    }
  }
  return lines;
}

std::vector<std::string> take_alike_openings(std::vector<LabelledText>& texts) {
  std::map<std::string, std::vector<LabelledText*>> by_words;
  for (LabelledText& text : texts) {
    if (text.label.empty() || text.parts.empty() || !text.parts[0].ends_with("%).")) continue;
    const std::string& opening = text.parts[0];
    by_words[opening.substr(0, opening.find_last_not_of("0123456789%()-. ") + 1)].push_back(&text);
  }
  std::vector<std::string> lines;
  for (const auto& [words, alike] : by_words) {
    if (alike.size() < 2) continue;
    std::string& line = lines.emplace_back(words);
    for (LabelledText* text : alike) {
      const std::string& opening = text->parts[0];
      if (text != alike.front()) line += text == alike.back() ? " and" : ",";
      line += fmt::format(
          "{} on {}", opening.substr(words.size(), opening.size() - words.size() - 1), text->label);
      text->parts.erase(text->parts.begin());
    }
    line += '.';
  }
  return lines;
}

}  // namespace dyno
