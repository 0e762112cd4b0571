#pragma once

#include <ggml-backend.h>

#include <functional>
#include <memory>
#include <vector>

namespace dyno {

// One ggml backend, with the tensors and graphs that live as long as it does.
class GgmlArena {
 public:
  using Build = std::function<void(ggml_context*, ggml_cgraph*)>;

  GgmlArena(ggml_backend_dev_t device, int threads);
  GgmlArena(const GgmlArena&) = delete;
  GgmlArena& operator=(const GgmlArena&) = delete;
  ~GgmlArena();

  // Makes a tensor that holds `data`, or zeros if that is null.
  ggml_tensor* tensor(ggml_type type, int64_t columns, int64_t rows, const void* data = nullptr);
  // Uploads weights to the buffer type that llama.cpp would choose, which on a CPU may repack them.
  ggml_tensor* weights(ggml_type type, int64_t columns, int64_t rows, int64_t experts,
                       const void* data);

  // Throws Unavailable if the device lacks one of its operations.
  ggml_cgraph* graph(const Build& build);
  // Returns when the device has finished.
  void compute(ggml_cgraph* graph);

 private:
  ggml_context* new_context(size_t bytes);
  void allocate(ggml_context* context, ggml_backend_buffer_type_t kind);
  ggml_backend_buffer_type_t buffer_kind_for(ggml_context* context, ggml_tensor* weights) const;

  ggml_backend_dev_t device_;
  ggml_backend_t backend_;
  std::shared_ptr<ggml_threadpool> threads_;
  std::vector<ggml_context*> contexts_;
  std::vector<ggml_backend_buffer_t> buffers_;
};

}  // namespace dyno
