#pragma once

#include <cstdint>
#include <string>

namespace dyno {

inline constexpr int64_t kKibibyte = 1024;
inline constexpr int64_t kMebibyte = 1024 * kKibibyte;
inline constexpr int64_t kGibibyte = 1024 * kMebibyte;

// Prints at least three significant digits and never an exponent: 0.0123, 41.2, 1234.
std::string format_number(double value);

// Prints a rounded duration: "40 s", "12 min", "3.5 h".
std::string format_duration(double seconds);

// Prints a size in binary units: "770 MiB", "4.58 GiB".
std::string format_bytes(int64_t bytes);

}  // namespace dyno
