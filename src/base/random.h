#pragma once

#include <cstdint>

namespace dyno {

// A SplitMix64 generator. Unlike <random>'s distributions, it gives the same numbers everywhere.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t mixed = state_ += 0x9e3779b97f4a7c15U;
    mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9U;
    mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111ebU;
    return mixed ^ (mixed >> 31);
  }

  int64_t below(int64_t bound) { return static_cast<int64_t>(next() >> 1) % bound; }

  // Draws uniformly from [0, 1).
  double fraction() { return static_cast<double>(next() >> 11) * 0x1p-53; }

  // Draws uniformly from [-1, 1).
  float symmetric() { return static_cast<float>(next() >> 40) * 0x1p-23F - 1.0F; }

 private:
  uint64_t state_;
};

// Derives the seed of one of many independent streams.
inline uint64_t child_seed(uint64_t parent, uint64_t number) {
  return Random(Random(parent).next() + number).next();
}

}  // namespace dyno
