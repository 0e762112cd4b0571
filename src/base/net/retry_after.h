#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace dyno {

// The response headers that can say when to try again. One that was not sent is empty.
struct RetryHeaders {
  std::string retry_after{};  // Seconds, or an HTTP date.
  std::string rate_limit{};   // The IETF draft's form, which Hugging Face uses: "api";r=0;t=55.
  std::string date{};         // An HTTP date is counted from this, in case the clocks differ.
};

// The seconds that the server asks a client to wait. `now` is in seconds since 1970.
std::optional<double> requested_wait_seconds(const RetryHeaders& headers, int64_t now);

}  // namespace dyno
