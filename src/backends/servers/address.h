#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace dyno {

// Turns a value of OLLAMA_HOST into a URL, as Ollama does. "", "0.0.0.0", ":56789", "::1" and
// "https://host" are all valid.
std::string ollama_url(std::string_view host);

// Returns a server's base URL, with a scheme and without a trailing slash or "/v1". Throws
// UsageError if the text may hold a secret.
std::string server_url(std::string_view text);

// Returns the URLs at which to look for servers: those in LLM_DYNO_SERVERS, or else OLLAMA_HOST and
// the usual loopback ports.
std::vector<std::string> discovery_urls();

// Returns a value of --backend for each server that answers at one of `urls`.
std::vector<std::string> discover_servers(const std::vector<std::string>& urls);

// Returns the URL's port or its scheme's default, and 0 for a malformed URL.
int port_of(std::string_view url);

// Returns the key for a server that the user named: LLM_DYNO_API_KEY, or else a hosted service's
// own variable if `url` is that service over HTTPS.
std::string api_key_for(const std::string& url);

}  // namespace dyno
