#pragma once

#include <string>
#include <string_view>

namespace dyno {

// Replaces `secret` with "[key]" wherever `text` repeats it: as it is, in hexadecimal, or in base64
// or base64url at any alignment, and under up to three layers of percent, JSON or HTML escapes.
// A copy that was cut short is hidden too. Call this before shortening a text for a message.
std::string redacted(std::string text, std::string_view secret);

}  // namespace dyno
