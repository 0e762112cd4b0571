#include "cuda/emulation/blocks.h"

#include <ucontext.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <vector>

namespace dyno::cuda::emulation {
namespace {

constexpr int kWarpLanes = 32;
constexpr int kMaxThreads = 256;
constexpr size_t kStackBytes = size_t{64} * 1024;
constexpr int kAtBarrier = -1;
constexpr int kEnded = -2;

using JumpBuffer = void* [5];

struct Fiber {
  JumpBuffer resumption{};
  // The stack is allocated on first use, and then serves every block.
  std::unique_ptr<char[]> stack;
  int state = kEnded;  // Any other value is the warp instruction that the fiber is waiting at.
  bool has_waited = false;
  std::vector<std::pair<void*, const void*>> copies;
};

Fiber fibers[kMaxThreads];
JumpBuffer scheduler;
const EmulatedKernel* running_kernel = nullptr;
const void* running_arguments = nullptr;
// There are two sets, because the first lane reaches the next instruction before the last has read
// from this one.
Offers offers[2];
int open_offers = 0;

// Fibers switch with the builtins, because swapcontext makes a system call each time, and the
// sanitizer's longjmp forgets what it knows about the stack.
[[gnu::noinline, gnu::no_sanitize_address]] void jump_to(JumpBuffer target) {
  __builtin_longjmp(target, 1);
}

[[gnu::noinline, gnu::no_sanitize_address]] void switch_to(
    JumpBuffer own, JumpBuffer target, const ucontext_t* first_start = nullptr) {
  if (__builtin_setjmp(own) != 0) return;
  if (first_start != nullptr) setcontext(first_start);
  jump_to(target);
}

void stop_at(int state) {
  Fiber& own = fibers[place.thread];
  own.state = state;
  switch_to(own.resumption, scheduler);
}

void serve_blocks() {
  while (true) {
    running_kernel->run(running_arguments);
    Fiber& own = fibers[place.thread];
    if (!own.has_waited) break_rule("a thread must wait for the kernels before it");
    if (!own.copies.empty()) break_rule("a thread must wait for its copies");
    own.has_waited = false;
    stop_at(kEnded);
  }
}

[[gnu::noinline]] void start_fiber(Fiber& fiber) {
  fiber.stack = std::make_unique<char[]>(kStackBytes);
  ucontext_t context{};
  getcontext(&context);
  context.uc_stack = {fiber.stack.get(), 0, kStackBytes};
  makecontext(&context, serve_blocks, 0);
  switch_to(scheduler, nullptr, &context);
}

// Runs a warp until every lane has ended or reached the barrier. Returns whether any is at the
// barrier.
bool run_warp(int first_thread) {
  while (true) {
    int trading = 0;
    bool any_waits = false;
    for (place.thread = first_thread; place.thread < first_thread + kWarpLanes; ++place.thread) {
      Fiber& fiber = fibers[place.thread];
      if (fiber.state == kEnded) continue;
      fiber.stack ? switch_to(scheduler, fiber.resumption) : start_fiber(fiber);
      any_waits |= fiber.state == kAtBarrier;
      if (fiber.state < 0) continue;
      trading += fiber.state == fibers[first_thread].state ? 1 : kWarpLanes + 1;
    }
    if (trading == 0) return any_waits;
    if (trading != kWarpLanes) break_rule("all lanes must come to the same instruction of a warp");
    open_offers ^= 1;
  }
}

void run_block(int threads, size_t shared_bytes, bool last_warp_first) {
  std::vector<Words> shared((shared_bytes + sizeof(Words) - 1) / sizeof(Words),
                            {{~0U, ~0U, ~0U, ~0U}});
  place.shared = shared.data();
  for (int thread = 0; thread < threads; ++thread) fibers[thread].state = kAtBarrier;
  for (bool any_waits = true; any_waits;) {
    any_waits = false;
    for (int first = 0; first < threads; first += kWarpLanes) {
      any_waits |= run_warp(last_warp_first ? threads - kWarpLanes - first : first);
    }
  }
}

}  // namespace

Place place;

void run_grid(const EmulatedKernel& kernel, const void* arguments, Index grid, int threads,
              size_t shared_bytes) {
  if (threads % kWarpLanes != 0 || threads > kMaxThreads) {
    break_rule("a block is 1 to 8 whole warps");
  }
  running_kernel = &kernel;
  running_arguments = arguments;
  place.grid = grid;
  // Blocks run in reverse, because no kernel may rely on their order.
  for (int index = grid.x * grid.y * grid.z - 1; index >= 0; --index) {
    place.block = {index % grid.x, index / grid.x % grid.y, index / grid.x / grid.y};
    run_block(threads, shared_bytes, index % 2 == 1);
  }
}

const Offers& trade(int instruction, const Offer& own) {
  Offers& all = offers[open_offers];
  all[place.thread % kWarpLanes] = own;
  stop_at(instruction);
  return all;
}

void wait_at_barrier() {
  stop_at(kAtBarrier);
}

bool any_at_barrier(bool holds) {
  static bool any = false;
  any = false;
  wait_at_barrier();
  any |= holds;
  wait_at_barrier();
  const bool answer = any;
  wait_at_barrier();
  return answer;
}

void note_wait_for_earlier_kernels() {
  fibers[place.thread].has_waited = true;
}

void begin_copy(void* shared, const void* global) {
  *static_cast<Words*>(shared) = {{~0U, ~0U, ~0U, ~0U}};
  fibers[place.thread].copies.emplace_back(shared, global);
}

void finish_copies() {
  auto& copies = fibers[place.thread].copies;
  for (const auto& [shared, global] : copies) {
    *static_cast<Words*>(shared) = *static_cast<const Words*>(global);
  }
  copies.clear();
}

void break_rule(const char* rule) {
  std::fprintf(stderr, "The emulated GPU was misused: %s.\n", rule);
  std::_Exit(1);
}

}  // namespace dyno::cuda::emulation
