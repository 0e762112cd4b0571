#pragma once

#include "base/net/http.h"
#include "model/gguf/gguf_model.h"

namespace dyno {

// The start of a GGUF file on a server, as far as its header reaches, by range requests.
// `access_advice` is the next step to give if the server denies access.
FileStart fetch_gguf_header(const HttpRequest& request, const std::string& name, int64_t file_bytes,
                            const std::string& access_advice);

}  // namespace dyno
