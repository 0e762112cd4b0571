#pragma once

#include "base/http.h"
#include "model/gguf_model.h"

namespace dyno {

// The start of a GGUF file on a server, as far as its header reaches, by range requests.
FileStart fetch_gguf_header(const HttpRequest& request, const std::string& name,
                            int64_t file_bytes);

}  // namespace dyno
