#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace dyno {

// Where a request for a URL goes. libcurl parses it, so this is the host that libcurl connects to.
struct UrlOrigin {
  std::string scheme;  // It is in lower case.
  std::string host;    // It is in lower case. An IPv6 address keeps its brackets.
  int port = 0;        // The scheme's default port if the URL names none.
};

// Returns nothing if the URL is malformed or has no scheme.
std::optional<UrlOrigin> origin_of(const std::string& url);

bool is_loopback_url(const std::string& url);

// Percent-encodes a path or a query's value. Slashes are left as they are.
std::string encoded_for_url(std::string_view text);

}  // namespace dyno
