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

// These two give lines such as "a, b: text", so that what several backends share is said once.

// The parts are facts in any order. Shared ones come after the last owner's own.
std::vector<std::string> each_fact_once(const std::vector<LabelledText>& texts);

// The parts are sentences, and each comes after those that led to it in every owner's text.
std::vector<std::string> each_sentence_once(const std::vector<LabelledText>& texts);

// Finds first parts that differ only in a share and its interval at their end, and takes them out
// of `texts`. Gives a line for each set, as in "It reaches 3% (2-4%) on a and 5% (4-6%) on b."
std::vector<std::string> take_alike_openings(std::vector<LabelledText>& texts);

}  // namespace dyno
