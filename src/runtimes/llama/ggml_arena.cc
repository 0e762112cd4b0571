#include "runtimes/llama/ggml_arena.h"

#include <ggml-alloc.h>

#include "base/error.h"
#include "runtimes/llama/llama_parts.h"

#include <utility>

namespace dyno {
namespace {

constexpr size_t kMaxGraphNodes = 256;

}  // namespace

GgmlArena::GgmlArena(ggml_backend_dev_t device, int threads)
    : device_(device), backend_(ggml_backend_dev_init(device, nullptr)) {
  if (backend_ == nullptr) throw Error("ggml cannot start {}", ggml_backend_dev_name(device));
  if (const auto set =
          find_procedure<ggml_backend_set_n_threads_t>(device, "ggml_backend_set_n_threads")) {
    set(backend_, threads);
  }
  const auto attach = find_procedure<void (*)(ggml_backend_t, ggml_threadpool_t)>(
      device, "ggml_backend_cpu_set_threadpool");
  if (attach == nullptr) return;
  threads_ = make_ggml_threads(threads);
  attach(backend_, threads_.get());
}

GgmlArena::~GgmlArena() {
  for (ggml_backend_buffer_t buffer : buffers_) ggml_backend_buffer_free(buffer);
  for (ggml_context* context : contexts_) ggml_free(context);
  ggml_backend_free(backend_);
}

ggml_context* GgmlArena::new_context(size_t bytes) {
  return contexts_.emplace_back(ggml_init({bytes, nullptr, /*no_alloc=*/true}));
}

void GgmlArena::allocate(ggml_context* context, ggml_backend_buffer_type_t kind) {
  ggml_backend_buffer_t buffer = ggml_backend_alloc_ctx_tensors_from_buft(context, kind);
  if (buffer == nullptr) {
    throw Error("{} has run out of memory. Use a smaller shape.", ggml_backend_dev_name(device_));
  }
  buffers_.push_back(buffer);
}

ggml_tensor* GgmlArena::tensor(ggml_type type, int64_t columns, int64_t rows, const void* data) {
  ggml_context* context = new_context(ggml_tensor_overhead());
  ggml_tensor* made = ggml_new_tensor_2d(context, type, columns, rows);
  allocate(context, ggml_backend_dev_buffer_type(device_));
  ggml_backend_buffer_clear(buffers_.back(), 0);
  if (data != nullptr) ggml_backend_tensor_set(made, data, 0, ggml_nbytes(made));
  return made;
}

ggml_backend_buffer_type_t GgmlArena::buffer_kind_for(ggml_context* context,
                                                      ggml_tensor* weights) const {
  const auto list = find_procedure<ggml_backend_dev_get_extra_bufts_t>(
      device_, "ggml_backend_dev_get_extra_bufts");
  for (auto* kind = list == nullptr ? nullptr : list(device_); kind != nullptr && *kind != nullptr;
       ++kind) {
    ggml_tensor* input = ggml_new_tensor_3d(context, GGML_TYPE_F32, weights->ne[0], 1, 1);
    const ggml_tensor* matmul =
        weights->ne[2] > 1 ? ggml_mul_mat_id(context, weights, input,
                                             ggml_new_tensor_2d(context, GGML_TYPE_I32, 1, 1))
                           : ggml_mul_mat(context, weights, input);
    // supports_op looks at the type of the weights' buffer, so they are given an empty one.
    weights->buffer = ggml_backend_buft_alloc_buffer(*kind, 0);
    const bool takes_them = ggml_backend_dev_supports_op(device_, matmul);
    ggml_backend_buffer_free(std::exchange(weights->buffer, nullptr));
    if (takes_them) return *kind;
  }
  return ggml_backend_dev_buffer_type(device_);
}

ggml_tensor* GgmlArena::weights(ggml_type type, int64_t columns, int64_t rows, int64_t experts,
                                const void* data) {
  ggml_context* context = new_context(ggml_tensor_overhead());
  ggml_tensor* made = ggml_new_tensor_3d(context, type, columns, rows, experts);
  allocate(context, buffer_kind_for(new_context(32 * ggml_tensor_overhead()), made));
  ggml_backend_buffer_set_usage(buffers_.back(), GGML_BACKEND_BUFFER_USAGE_WEIGHTS);
  ggml_backend_tensor_set(made, data, 0, ggml_nbytes(made));
  return made;
}

ggml_cgraph* GgmlArena::graph(const Build& build) {
  ggml_context* context = new_context(2 * kMaxGraphNodes * ggml_tensor_overhead() +
                                      ggml_graph_overhead_custom(kMaxGraphNodes, false));
  ggml_cgraph* made = ggml_new_graph_custom(context, kMaxGraphNodes, false);
  // ggml allocates no buffer for a context that holds only views, so one real tensor is added.
  ggml_new_tensor_1d(context, GGML_TYPE_F32, 1);
  build(context, made);
  for (int index = 0; index < ggml_graph_n_nodes(made); ++index) {
    const ggml_tensor* node = ggml_graph_node(made, index);
    if (ggml_backend_supports_op(backend_, node)) continue;
    throw Unavailable("ggml's {} backend has no {} for this shape and type",
                      ggml_backend_dev_name(device_), ggml_op_desc(node));
  }
  allocate(context, ggml_backend_dev_buffer_type(device_));
  return made;
}

void GgmlArena::compute(ggml_cgraph* graph) {
  if (const ggml_status status = ggml_backend_graph_compute(backend_, graph);
      status != GGML_STATUS_SUCCESS) {
    throw Error("ggml failed to run the graph: {}", ggml_status_to_string(status));
  }
}

}  // namespace dyno
