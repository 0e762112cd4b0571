#pragma once

#include <functional>
#include <optional>
#include <string_view>
#include <vector>

namespace dyno {

// Returns the cost of joining two neighbouring pieces, or nothing when they do not join.
using MergeCost =
    std::function<std::optional<double>(std::string_view left, std::string_view right)>;

// Starts from single characters and joins the cheapest pair, the leftmost among equals, until none
// is left. BPE and SentencePiece differ only in the cost. The pieces point into `text`.
std::vector<std::string_view> merge_pairs(std::string_view text, const MergeCost& cost);

}  // namespace dyno
