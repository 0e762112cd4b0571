#pragma once

#include <memory>

#include "base/json.h"
#include "model/gguf/gguf_model.h"

namespace dyno {

// From what /api/show answered.
std::unique_ptr<GgufModel> header_of_description(const Json& shown, const std::string& name);

// The header of a model that a running Ollama has, from its description. Null if that server does
// not answer, or has no such model.
std::unique_ptr<GgufModel> header_from_ollama(const std::string& url, const std::string& name);

}  // namespace dyno
