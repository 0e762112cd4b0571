#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "compute/engine/cuda/blas.h"

namespace dyno::cuda {

// A copy between the GPU and pinned host memory.
struct Transfer {
  void* target = nullptr;
  const void* source = nullptr;
  int64_t bytes = 0;
  cudaMemcpyKind kind = cudaMemcpyHostToDevice;

  bool operator==(const Transfer&) const = default;
};

struct Command;
using Commands = std::vector<Command>;
// Commands that are kept to be issued again. Two recordings are compared by their addresses alone.
using Recording = std::shared_ptr<const Commands>;

// One piece of work for a stream. Only a launch of our own kernels has an entry.
struct Command {
  const void* entry = nullptr;
  int threads = 0;
  int shared_bytes = 0;
  Index grid{};
  std::variant<BlasMatmul, Transfer, Recording, RowArguments, MatmulArguments, ExpandArguments,
               RouteArguments, GroupArguments, MixArguments, HeadArguments, AttentionArguments,
               DeltaArguments, GatedNormArguments, ProbeArguments>
      arguments;

  bool operator==(const Command&) const = default;
};

}  // namespace dyno::cuda
