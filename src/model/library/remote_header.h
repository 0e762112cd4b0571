#pragma once

#include "base/net/http.h"
#include "model/gguf/gguf_model.h"

namespace dyno {

// Fetches the start of a remote GGUF file with range requests, until it holds the whole header.
// `access_advice` is the next step to give if the server denies access.
FileStart fetch_gguf_header(const HttpRequest& request, const std::string& name, int64_t file_bytes,
                            const std::string& access_advice);

}  // namespace dyno
