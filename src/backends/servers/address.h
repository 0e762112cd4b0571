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

int port_of(std::string_view url);

// The key for a server that the user named: LLM_DYNO_API_KEY, or else a hosted service's own
// variable if `url` is that service over HTTPS.
std::string api_key_for(const std::string& url);

}  // namespace dyno
