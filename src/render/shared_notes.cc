#include "render/shared_notes.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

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

std::map<std::string, std::vector<size_t>> owners_of_parts(const std::vector<LabelledText>& texts) {
  std::map<std::string, std::vector<size_t>> owners;
  for (size_t index = 0; index < texts.size(); ++index) {
    for (const std::string& part : texts[index].parts) owners[part].push_back(index);
  }
  return owners;
}

}  // namespace

std::vector<std::string> each_fact_once(const std::vector<LabelledText>& texts) {
  const auto owners = owners_of_parts(texts);
  std::vector<std::string> lines;
  for (size_t index = 0; index < texts.size(); ++index) {
    std::map<std::pair<size_t, std::vector<size_t>>, std::vector<std::string>> by_owners;
    for (const std::string& part : texts[index].parts) {
      const std::vector<size_t>& all = owners.at(part);
      if (all.back() == index) by_owners[{all.size(), all}].push_back(part);
    }
    for (const auto& [key, parts] : by_owners) {
      lines.push_back(labels_of(key.second, texts) + join(parts, ", "));
    }
  }
  return lines;
}

std::vector<std::string> each_sentence_once(const std::vector<LabelledText>& texts) {
  const auto owners = owners_of_parts(texts);
  std::vector<std::string> lines;
  std::set<std::string> begun;
  std::vector<size_t> last_owners;
  const std::function<void(const std::string&)> say = [&](const std::string& sentence) {
    if (!begun.insert(sentence).second) return;
    const std::vector<size_t>& all = owners.at(sentence);
    for (const size_t owner : all) {
      const std::vector<std::string>& own = texts[owner].parts;
      std::for_each(own.begin(), std::find(own.begin(), own.end(), sentence), std::cref(say));
    }
    if (std::exchange(last_owners, all) == all) {
      lines.back() += " " + sentence;
    } else {
      lines.push_back(labels_of(all, texts) + sentence);
    }
  };
  for (const LabelledText& text : texts) {
    std::for_each(text.parts.begin(), text.parts.end(), std::cref(say));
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
