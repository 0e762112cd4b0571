#pragma once

#include <memory>

#include "model/gguf_model.h"

namespace dyno {

// The header of a model that a running Ollama has, from its description. Null if that server does
// not answer, or has no such model.
std::unique_ptr<GgufModel> header_from_ollama(const std::string& url, const std::string& name);

}  // namespace dyno
