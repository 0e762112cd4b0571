#pragma once

#include <array>
#include <cstddef>

#include "compute/kernels/cuda/words.h"

// Runs a kernel's blocks on the processor, one by one, with a fiber for each thread. A warp goes as
// far as it can before the next one starts, so that a missing barrier gives a wrong answer. Shared
// memory is exactly as large as asked for, and begins as NaN. A broken rule ends the process.
namespace dyno::cuda::emulation {

struct EmulatedKernel {
  void (*run)(const void* arguments);
  size_t argument_bytes;
  int max_threads;
  int resident_blocks = 1;  // The compiler leaves registers for this many on an SM.
};

void run_grid(const EmulatedKernel& kernel, const void* arguments, Index grid, int threads,
              size_t shared_bytes);

// The indices of the thread that is running.
struct Place {
  int thread = 0;
  Index block{};
  Index grid{};
  void* shared = nullptr;
};
extern Place place;

// This counts the bytes that kernels have loaded from the main planes of weights.
inline int64_t loaded_code_bytes = 0;

// The operand that one lane gives to a warp-wide instruction.
union Offer {
  uint32_t words[6];
  float floats[12];
};
using Offers = std::array<Offer, 32>;

// Returns the operands of all lanes, once each has reached the same `instruction`.
const Offers& trade(int instruction, const Offer& own);

void wait_at_barrier();
bool any_at_barrier(bool holds);
void note_wait_for_earlier_kernels();

// The target is NaN until the thread finishes its copies.
void begin_copy(void* shared, const void* global);
void finish_copies();

[[noreturn]] void break_rule(const char* rule);

}  // namespace dyno::cuda::emulation
