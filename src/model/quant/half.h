#pragma once

#include <cstdint>

// Portable conversions for F16 and BF16. Conversions to them round to nearest, ties to even.
namespace dyno {

float half_to_float(uint16_t half);
uint16_t float_to_half(float value);
float bfloat_to_float(uint16_t bfloat);
uint16_t float_to_bfloat(float value);

}  // namespace dyno
