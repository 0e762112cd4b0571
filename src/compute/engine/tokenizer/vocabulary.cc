#include "compute/engine/tokenizer/vocabulary.h"

#include <algorithm>

namespace dyno {

Vocabulary::Vocabulary(const Metadata& metadata)
    : texts(metadata.texts("tokenizer.ggml.tokens")), types(texts.size(), TokenType::kNormal) {
  const std::vector<double> stored_types = metadata.numbers("tokenizer.ggml.token_type");
  for (size_t id = 0; id < std::min(texts.size(), stored_types.size()); ++id) {
    if (stored_types[id] >= 1 && stored_types[id] <= 6) {
      types[id] = static_cast<TokenType>(stored_types[id]);
    }
  }
  ids.reserve(texts.size());
  for (size_t id = 0; id < texts.size(); ++id) ids[texts[id]] = static_cast<int>(id);
}

}  // namespace dyno
