#pragma once

#include "formats/run_evidence.h"

// Where a row of llama-bench ran. Imports, `bench`, `tune` and sweeps all decide that here.
namespace dyno {

// How much of the model ran on the CPU.
enum class CpuShare {
  kNone,
  kLayers,   // -ngl or --n-cpu-moe left whole layers, or their experts, on the CPU.
  kTensors,  // -ot or -nkvo left tensors or the KV cache there, so no count gives the share.
  kUnknown,  // The model was fitted or rearranged, and may or may not have spilled.
  kAllButLargeBatches,  // No layer is offloaded, but llama.cpp still sends prompts to the GPU.
  kAll,
};

struct RowPlacement {
  CpuShare cpu_share = CpuShare::kAll;
  // These local GPUs hold weights. The list is empty if the evidence does not say which they are.
  std::vector<ListedGpu> gpus{};
  bool uses_workers = false;
  // Results show this text, for example "2x Tesla P100 + CPU". It is empty if the device is
  // unknown.
  std::string device{};

  bool is_wholly_on_one_gpu() const {
    return cpu_share == CpuShare::kNone && gpus.size() == 1 && !uses_workers;
  }
};

// Follows llama.cpp's own choice of devices. `columns` are named as in llama-bench's JSON, and
// include `cpu_info` and `gpu_info` if the row has them.
RowPlacement place_row(const Properties& columns, const RunEvidence& evidence);

// Whether a stored result that says it ran on a GPU really had all its work on exactly one, as far
// as its settings and device show. Earlier releases said so of runs with `-dev none` or `-nkvo`,
// with experts on the CPU, or on several cards. It is true for backends other than llama-bench.
bool ran_wholly_on_one_gpu(const Result& result);

}  // namespace dyno
