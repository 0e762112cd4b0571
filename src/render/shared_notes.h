#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dyno {

// Some things that are said of one backend.
struct LabelledText {
  std::string label;
  std::vector<std::string> parts;
};

// Gives lines such as "a, b: text". A part that several backends have is said once for them all,
// after the last one's own parts.
std::vector<std::string> each_part_once(const std::vector<LabelledText>& texts,
                                        std::string_view separator);

}  // namespace dyno
