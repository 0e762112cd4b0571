#pragma once

#include <string>

// What a Mac's own programs say of it.
namespace dyno {

// Adds the count of GPU cores to a chip's name, as in "Apple M4 Max 40-core", if ioreg gives one. A
// chip is sold with several counts, which can differ in their bandwidth.
std::string apple_gpu_name(const std::string& chip);

bool is_in_low_power_mode();

}  // namespace dyno
