#include "base/net/retry_after.h"

#include <curl/curl.h>

#include <algorithm>

#include "base/text.h"

namespace dyno {
namespace {

std::optional<double> whole_text_as_seconds(std::string_view text) {
  text = trim(text);
  const std::optional<double> number = take_number(text);
  return number && *number >= 0 && text.empty() ? number : std::nullopt;
}

// The header lists quotas. In each, r is the requests that remain and t the seconds until it
// resets.
std::optional<double> seconds_until_quotas_reset(std::string_view header) {
  std::optional<double> longest;
  for (const std::string_view quota : split(header, ',')) {
    std::optional<double> reset;
    bool is_used_up = true;
    for (std::string_view parameter : split(quota, ';')) {
      parameter = trim(parameter);
      if (parameter.starts_with("t=")) reset = whole_text_as_seconds(parameter.substr(2));
      if (parameter.starts_with("r=")) is_used_up = parse_integer(parameter.substr(2)) == 0;
    }
    if (is_used_up) longest = std::max(longest, reset);
  }
  return longest;
}

}  // namespace

std::optional<double> requested_wait_seconds(const RetryHeaders& headers, int64_t now) {
  if (const auto seconds = whole_text_as_seconds(headers.retry_after)) return seconds;
  if (const time_t until = curl_getdate(headers.retry_after.c_str(), nullptr); until >= 0) {
    const time_t sent = curl_getdate(headers.date.c_str(), nullptr);
    return static_cast<double>(std::max<int64_t>(until - (sent >= 0 ? sent : now), 0));
  }
  return seconds_until_quotas_reset(headers.rate_limit);
}

}  // namespace dyno
