#pragma once

#include <string>
#include <vector>

namespace dyno {

// As Ollama reads OLLAMA_HOST: "", "0.0.0.0", ":56789", "::1" and "https://host" are all valid.
std::string ollama_url(std::string_view host);

// With a scheme, and without a trailing slash or "/v1". Throws UsageError if it may hold a secret.
std::string server_url(std::string_view text);

// Where servers are looked for: OLLAMA_HOST and the usual loopback ports, or LLM_DYNO_SERVERS.
std::vector<std::string> discovery_urls();

// A value of --backend for each server that answers at one of these.
std::vector<std::string> discover_servers(const std::vector<std::string>& urls);

// LLM_DYNO_API_KEY, or else the first of these variables that is set.
std::string api_key(std::initializer_list<const char*> variables);

}  // namespace dyno
