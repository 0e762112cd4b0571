#pragma once

#include "base/files.h"

namespace dyno {

inline constexpr std::string_view kHuggingFacePrefix = "hf:";

// The first shard of OWNER/REPO[:QUANT] in the Hugging Face cache, downloaded unless it is there.
Path obtain_from_hugging_face(std::string_view reference);

}  // namespace dyno
