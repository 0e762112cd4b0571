#pragma once

#include <cstdint>

namespace dyno::cuda {

// A packet is aligned to its size, so that it moves in one instruction.
template <class Value, int Count>
struct alignas(Count * sizeof(Value)) Packet {
  Value at[Count];
};

using Words = Packet<uint32_t, 4>;
using Floats = Packet<float, 4>;

// How weights are loaded. Those that are not reused are evicted first. Where neighbouring blocks
// and steps read on, L2 fetches 256 bytes at a time.
enum class Reuse { kNone, kByNeighbours };

struct Index {
  int x = 1;
  int y = 1;
  int z = 1;

  bool operator==(const Index&) const = default;
};

}  // namespace dyno::cuda
