#pragma once

#include <functional>
#include <memory>

#include "model/gguf/gguf_model.h"

namespace dyno {

inline constexpr std::string_view kHuggingFacePrefix = "hf:";

// The first shard of OWNER/REPO[:QUANT] in a cache, downloaded unless it is there.
Path obtain_from_hugging_face(std::string_view reference);

struct ListedModel {
  std::string name;
  std::string argument;  // The MODEL that stands for it alone.
  // Throws NotAModel if the header shows a draft or the like.
  std::function<std::shared_ptr<const GgufModel>()> read_header;
};

// The model that OWNER/REPO:QUANT names, or all of OWNER/REPO. Only headers are ever fetched.
std::vector<ListedModel> list_on_hugging_face(std::string_view reference);

}  // namespace dyno
