#pragma once

#include <string>
#include <variant>

// Where a round's model ran, as far as its backend can tell.
namespace dyno {

struct OnLocalCpu {};

// One local GPU did all the work.
struct OnOneGpu {
  std::string name;  // This is the runtime's name for it, or kOnlyGpu.
};

// This share of the model's bytes was on local GPUs, and the rest was on the CPU.
struct OffloadedShare {
  double share;
};

// llama.cpp's -ngl and -ncmoe say what was on local GPUs.
struct OffloadedLayers {
  int gpu_layers;
  int cpu_expert_layers;
};

// It ran on another machine, on several GPUs, or somewhere that the backend does not report.
struct UnknownLocation {};

using Location =
    std::variant<OnLocalCpu, OnOneGpu, OffloadedShare, OffloadedLayers, UnknownLocation>;

}  // namespace dyno
