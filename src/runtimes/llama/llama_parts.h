#pragma once

#include <ggml-backend.h>

#include "runtimes/service/provider.h"

namespace dyno {

// A null device leaves the choice to llama.cpp, which takes every GPU.
std::unique_ptr<Session> load_llama_session(const protocol::Load& request,
                                            ggml_backend_dev_t device, protocol::Loaded& times);

// Makes a Device that runs each operation as the ggml graph that llama.cpp would build for it.
std::unique_ptr<Device> make_ggml_device(ggml_backend_dev_t device, int threads);

std::vector<Result> probe_ggml_device(ggml_backend_dev_t device, int64_t max_buffer_bytes);

// Throws Unavailable unless this ggml has the type, and means the same by its number.
ggml_type to_ggml_type(TensorType type);
void draw_ggml_weights(TensorType type, int64_t columns, int64_t rows, Random& random,
                       uint8_t* stored);
void decode_ggml_weights(TensorType type, const uint8_t* stored, std::span<float> values);

// Returns null if the device's backend does not offer the procedure.
template <class Procedure>
Procedure find_procedure(ggml_backend_dev_t device, const char* name) {
  return reinterpret_cast<Procedure>(
      ggml_backend_reg_get_proc_address(ggml_backend_dev_backend_reg(device), name));
}

// Without a lasting pool, the CPU backend may start its threads anew for every graph.
using GgmlThreads = std::shared_ptr<ggml_threadpool>;
inline GgmlThreads make_ggml_threads(int threads, const std::vector<int>& pinned_cpus = {}) {
  ggml_backend_dev_t cpu = ggml_backend_dev_by_type(GGML_BACKEND_DEVICE_TYPE_CPU);
  const auto create =
      find_procedure<ggml_threadpool_t (*)(ggml_threadpool_params*)>(cpu, "ggml_threadpool_new");
  if (create == nullptr) return nullptr;
  ggml_threadpool_params parameters = ggml_threadpool_params_default(threads);
  parameters.strict_cpu = !pinned_cpus.empty();
  for (const int number : pinned_cpus) {
    if (number < GGML_MAX_N_THREADS) parameters.cpumask[number] = true;
  }
  return {create(&parameters),
          find_procedure<void (*)(ggml_threadpool_t)>(cpu, "ggml_threadpool_free")};
}

}  // namespace dyno
