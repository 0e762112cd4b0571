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

enum class SharedParts { kFirst, kLast };

// Gives lines such as "a, b: text". A part that several backends have is said once for them all,
// before the first one's own parts or after the last one's.
std::vector<std::string> each_part_once(const std::vector<LabelledText>& texts,
                                        std::string_view separator, SharedParts place);

// Finds first parts that differ only in a share and its interval at their end, and takes them out
// of `texts`. Gives a line for each set, as in "It reaches 3% (2-4%) on a and 5% (4-6%) on b."
std::vector<std::string> take_alike_openings(std::vector<LabelledText>& texts);

}  // namespace dyno
