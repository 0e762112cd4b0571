#include "compute/engine/tokenizer/merge_list.h"

#include <string>

#include "compute/engine/tokenizer/pair_merger.h"

namespace dyno {

MergeList::MergeList(const Metadata& metadata) {
  const std::vector<std::string_view> merges = metadata.texts("tokenizer.ggml.merges");
  ranks_.reserve(merges.size());
  for (size_t rank = 0; rank < merges.size(); ++rank) ranks_.emplace(merges[rank], rank);
}

std::vector<std::string_view> MergeList::apply(std::string_view word) const {
  std::string key;
  const auto rank = [&](std::string_view left, std::string_view right) -> std::optional<double> {
    const auto found = ranks_.find(key.assign(left).append(" ").append(right));
    if (found == ranks_.end()) return std::nullopt;
    return found->second;
  };
  return merge_pairs(word, rank);
}

}  // namespace dyno
