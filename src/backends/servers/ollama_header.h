#pragma once

#include <memory>

#include "base/json.h"
#include "base/reporter.h"
#include "model/gguf/gguf_model.h"

namespace dyno {

// Builds a GGUF header from the answer of /api/show.
std::unique_ptr<GgufModel> header_of_description(const Json& shown, const std::string& name);

// Asks a running Ollama for a model's header. Gives null if that server does not answer, or has no
// such model.
std::unique_ptr<GgufModel> header_from_ollama(const std::string& url, const std::string& name,
                                              Reporter& reporter);

}  // namespace dyno
