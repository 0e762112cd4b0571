#pragma once

#include <string_view>
#include <unordered_map>
#include <vector>

#include "model/gguf/gguf_metadata.h"

namespace dyno {

// The merges of a BPE vocabulary, in the order that they were learned. It points into the model.
class MergeList {
 public:
  explicit MergeList(const Metadata& metadata);

  // Returns the pieces of `word` once no merge applies. They point into `word`.
  std::vector<std::string_view> apply(std::string_view word) const;

 private:
  std::unordered_map<std::string_view, int> ranks_;  // A key has the form "left right".
};

}  // namespace dyno
