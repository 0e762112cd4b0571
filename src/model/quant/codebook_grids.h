#pragma once

#include <cstdint>

// The codebooks of the IQ1, IQ2 and IQ3 formats. An entry holds codes as codebook_formats.h
// describes them, without their signs.
namespace dyno::block {

template <int Entries>
struct Grid {
  alignas(64) uint32_t entries[Entries];
};

// Byte i holds the code of weight i in bits 3 and 4, and that of weight i + 4 in bits 5 and 6.
extern const Grid<2048> kIq1Grid;

// Byte i holds the code of weight i in its low nibble, and that of weight i + 4 in its high one.
extern const Grid<256> kIq2XxsGrid;
extern const Grid<512> kIq2XsGrid;
extern const Grid<1024> kIq2SGrid;

// Byte i holds the code of weight i.
extern const Grid<256> kIq3XxsGrid;
extern const Grid<512> kIq3SGrid;

}  // namespace dyno::block
