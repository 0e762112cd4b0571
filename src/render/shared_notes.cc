#include "render/shared_notes.h"

#include <algorithm>
#include <map>

#include "base/text.h"

namespace dyno {

std::vector<std::string> each_part_once(const std::vector<LabelledText>& texts,
                                        std::string_view separator) {
  std::map<std::string, std::vector<size_t>> owners;
  for (size_t index = 0; index < texts.size(); ++index) {
    for (const std::string& part : texts[index].parts) owners[part].push_back(index);
  }
  std::vector<std::string> lines;
  for (size_t index = 0; index < texts.size(); ++index) {
    // The key starts with the number of owners, so that a backend's own parts come first.
    std::map<std::pair<size_t, std::vector<size_t>>, std::vector<std::string>> by_owners;
    for (const std::string& part : texts[index].parts) {
      const std::vector<size_t>& all = owners.at(part);
      if (all.back() == index) by_owners[{all.size(), all}].push_back(part);
    }
    for (const auto& [key, parts] : by_owners) {
      std::vector<std::string> labels;
      for (const size_t owner : key.second) {
        const std::string& label = texts[owner].label;
        if (!label.empty() && std::count(labels.begin(), labels.end(), label) == 0)
          labels.push_back(label);
      }
      lines.push_back((labels.empty() ? "" : join(labels, ", ") + ": ") + join(parts, separator));
    }
  }
  return lines;
}

}  // namespace dyno
