#include "base/net/url.h"

#include <curl/curl.h>

#include <memory>

#include "base/text.h"

namespace dyno {
namespace {

using CurlString = std::unique_ptr<char, decltype(&curl_free)>;

std::string url_part(CURLU* url, CURLUPart part) {
  char* raw = nullptr;
  curl_url_get(url, part, &raw, CURLU_DEFAULT_PORT);
  const CurlString text(raw, curl_free);
  return text ? to_lower(text.get()) : "";
}

}  // namespace

std::optional<UrlOrigin> origin_of(const std::string& url) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  if (curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK) return std::nullopt;
  return UrlOrigin{
      url_part(parsed.get(), CURLUPART_SCHEME), url_part(parsed.get(), CURLUPART_HOST),
      static_cast<int>(parse_integer(url_part(parsed.get(), CURLUPART_PORT)).value_or(0))};
}

bool is_loopback_url(const std::string& url) {
  const std::string host = origin_of(url).value_or(UrlOrigin{}).host;
  return host == "localhost" || host == "[::1]" ||
         (host.starts_with("127.") && host.find_first_not_of("0123456789.") == std::string::npos);
}

std::string encoded_for_url(std::string_view text) {
  const CurlString encoded(curl_easy_escape(nullptr, std::string(text).c_str(), 0), curl_free);
  return replace_all(encoded.get(), "%2F", "/");
}

}  // namespace dyno
