// Implements as much of Device with ggml graphs as the kernel cases use.
#include <cmath>
#include <deque>
#include <map>
#include <numeric>

#include "base/arithmetic.h"
#include "base/error.h"
#include "base/os/page_buffer.h"
#include "runtimes/llama/ggml_arena.h"
#include "runtimes/llama/llama_parts.h"

namespace dyno {
namespace {

// llama.cpp pads its KV cache to a multiple of this many positions, and GPU kernels rely on it.
constexpr int kCachePadding = 256;
// It pads the attention mask to a multiple of this many rows in the same way.
constexpr int kMaskPadding = 64;
constexpr int kMaxActiveExperts = 64;

struct GgmlMatrix : Matrix {
  ggml_tensor* weights = nullptr;
  ggml_tensor* lora_a = nullptr;
  ggml_tensor* lora_b = nullptr;
  float scale = 1;
};

struct GgmlCache : Cache {
  ggml_tensor* keys = nullptr;
  ggml_tensor* values = nullptr;
};

ggml_tensor* weights_of(const Linear& linear) {
  return static_cast<const GgmlMatrix*>(linear.matrix)->weights;
}

ggml_tensor* gated(ggml_context* context, GateActivation activation, ggml_tensor* gates,
                   ggml_tensor* ups) {
  if (activation == GateActivation::kClampedSwiglu) {
    return ggml_swiglu_oai(context, gates, ups, kSwigluSlope, kSwigluLimit);
  }
  return (activation == GateActivation::kSilu ? ggml_swiglu_split : ggml_geglu_split)(context,
                                                                                      gates, ups);
}

class GgmlDevice final : public Device {
 public:
  GgmlDevice(ggml_backend_dev_t device, int threads) : arena_(device, threads) {}

  // The address is only a name for the tensor: its pages are never touched.
  float* allocate(int64_t floats) override {
    float* address = names_.emplace_back(floats * int64_t{sizeof(float)}).floats();
    tensors_[address] = arena_.tensor(GGML_TYPE_F32, floats, 1);
    return address;
  }

  void write(std::span<const float> host, float* device) override {
    const auto [tensor, offset] = locate(device);
    ggml_backend_tensor_set(tensor, host.data(), offset, host.size_bytes());
  }

  void read(const float* device, std::span<float> host) override {
    const auto [tensor, offset] = locate(device);
    ggml_backend_tensor_get(tensor, host.data(), offset, host.size_bytes());
  }

  const Matrix* upload(const Tensor& tensor, const LowRankUpdate* update,
                       WeightLayout /*layout*/) override {
    const auto [columns, rows, experts, rest] = tensor.shape;
    GgmlMatrix& matrix = matrices_.emplace_back();
    matrix.rows = static_cast<int>(rows);
    matrix.columns = static_cast<int>(columns);
    matrix.weights =
        arena_.weights(to_ggml_type(tensor.type), columns, rows, experts, tensor.memory);
    if (update == nullptr) return &matrix;
    matrix.lora_a = arena_.tensor(GGML_TYPE_F32, columns, update->rank, update->lora_a.data());
    matrix.lora_b = arena_.tensor(GGML_TYPE_F32, update->rank, rows, update->lora_b.data());
    matrix.scale = update->scale;
    return &matrix;
  }

  Cache* create_cache(const CacheShape& shape) override {
    if (shape.latent_size != 0) {
      throw Unavailable("the llama device has no latent attention. Use --backend cpu.");
    }
    GgmlCache& cache = caches_.emplace_back();
    cache.shape = shape;
    for (ggml_tensor** half : {&cache.keys, &cache.values}) {
      *half = arena_.tensor(to_ggml_type(shape.type), int64_t{shape.kv_heads} * shape.head_size,
                            round_up(shape.positions, kCachePadding));
    }
    return &cache;
  }

  const DevicePlan* compile(const Request& /*request*/, const Plan& /*plan*/) override {
    return nullptr;
  }

  void project(const Input& input, std::span<const Projection> projections,
               const DevicePlan* /*plan*/) override {
    const auto& matrix = *static_cast<const GgmlMatrix*>(projections[0].matrix);
    run_graph(&matrix, input.values, [&](ggml_context* context, ggml_cgraph* graph) {
      ggml_tensor* inputs = view(context, input.values, matrix.columns, input.tokens);
      ggml_tensor* result = ggml_mul_mat(context, matrix.weights, inputs);
      if (matrix.lora_a != nullptr) {
        ggml_tensor* update =
            ggml_mul_mat(context, matrix.lora_b, ggml_mul_mat(context, matrix.lora_a, inputs));
        result = ggml_add(context, result, ggml_scale(context, update, matrix.scale));
      }
      end_in(graph, result, projections[0].output);
    });
  }

  void attend(const AttentionStep& step, Cache& any_cache, const DevicePlan* /*plan*/) override {
    const SequenceRun& run = step.sequences.front();
    if (run.pages != nullptr) throw Unavailable("ggml has no paged KV cache");
    const auto& cache = static_cast<GgmlCache&>(any_cache);
    const int size = cache.shape.head_size;
    const int kv_heads = cache.shape.kv_heads;
    run_graph(&cache, step.queries, [&](ggml_context* context, ggml_cgraph* graph) {
      for (const auto& [source, half] :
           {std::pair<const float*, ggml_tensor*>{step.keys, cache.keys},
            {step.values, cache.values}}) {
        ggml_tensor* slots = ggml_view_2d(context, half, half->ne[0], run.tokens, half->nb[1],
                                          run.first_position * half->nb[1]);
        ggml_build_forward_expand(
            graph, ggml_cpy(context, view(context, source, half->ne[0], run.tokens), slots));
      }
      if (step.queries == nullptr) return;
      const auto by_head = [&](ggml_tensor* rows, int heads) {
        return ggml_permute(context, ggml_reshape_3d(context, rows, size, heads, rows->ne[1]), 0, 2,
                            1, 3);
      };
      ggml_tensor* result = ggml_flash_attn_ext(
          context,
          by_head(view(context, step.queries, int64_t{step.heads} * size, run.tokens), step.heads),
          by_head(cache.keys, kv_heads), by_head(cache.values, kv_heads),
          causal_mask(run, step.window, cache.keys->ne[1]), step.scale, 0, 0);
      end_in(graph, result, step.outputs);
    });
  }

  void feed_forward(const Input& input, const FeedForward& weights, const Output& output,
                    const FeedForwardPlans& /*plans*/) override {
    require_plain_experts(weights);
    const int active = weights.active_experts;
    const int width = weights.router.matrix->columns;
    if (active > kMaxActiveExperts) {
      throw Unavailable("a graph holds at most {} active experts", kMaxActiveExperts);
    }
    run_graph(weights.gate.matrix, input.values, [&](ggml_context* context, ggml_cgraph* graph) {
      ggml_tensor* inputs = view(context, input.values, width, input.tokens);
      ggml_tensor* logits = ggml_mul_mat(context, weights_of(weights.router), inputs);
      ggml_tensor* chosen = ggml_argsort_top_k(context, logits, active);
      ggml_tensor* shares = ggml_get_rows(
          context, ggml_reshape_3d(context, logits, 1, logits->ne[0], input.tokens), chosen);
      shares = ggml_soft_max(context, ggml_reshape_2d(context, shares, active, input.tokens));
      inputs = ggml_reshape_3d(context, inputs, width, 1, input.tokens);
      ggml_tensor* hidden =
          gated(context, weights.activation,
                ggml_mul_mat_id(context, weights_of(weights.gate), inputs, chosen),
                ggml_mul_mat_id(context, weights_of(weights.up), inputs, chosen));
      ggml_tensor* outputs =
          ggml_mul(context, ggml_mul_mat_id(context, weights_of(weights.down), hidden, chosen),
                   ggml_reshape_3d(context, shares, 1, active, input.tokens));
      ggml_tensor* total = view(context, output.values, width, input.tokens);
      for (int turn = 0; turn < active; ++turn) {
        total = ggml_add(context, total,
                         ggml_view_2d(context, outputs, width, input.tokens, outputs->nb[2],
                                      turn * outputs->nb[1]));
      }
      end_in(graph, total, output.values);
    });
  }

  void normalize(const Input& input, int size, const Output& output) override {
    run_graph(output.values, input.values, [&](ggml_context* context, ggml_cgraph* graph) {
      const Norm& norm = input.norm;
      ggml_tensor* result = (norm.biases == nullptr ? ggml_rms_norm : ggml_norm)(
          context, view(context, input.values, size, input.tokens), norm.epsilon);
      result = ggml_mul(context, result, view(context, norm.weights, size, 1));
      if (norm.biases != nullptr) {
        result = ggml_add(context, result, view(context, norm.biases, size, 1));
      }
      end_in(graph, result, output.values);
    });
  }

  void rotate(float* values, int tokens, int heads, int head_size,
              const Rotation& rotation) override {
    run_graph(values, nullptr, [&](ggml_context* context, ggml_cgraph* graph) {
      std::vector<int32_t> positions(static_cast<size_t>(tokens));
      std::iota(positions.begin(), positions.end(), rotation.first_position);
      ggml_tensor* rows =
          ggml_reshape_3d(context, view(context, values, int64_t{heads} * head_size, tokens),
                          head_size, heads, tokens);
      ggml_build_forward_expand(
          graph,
          ggml_rope_ext_inplace(
              context, rows, arena_.tensor(GGML_TYPE_I32, tokens, 1, positions.data()), nullptr,
              head_size, rotation.pairing == RopePairing::kHalves ? GGML_ROPE_TYPE_NEOX : 0, 0,
              rotation.base, rotation.frequency_scale, 0, 1, 0, 0));
    });
  }

  void set_timer(OperationTimer* /*timer*/) override {}
  void end_of(Operation /*operation*/) override {}

 private:
  // Returns the tensor that an address belongs to, and the address's byte offset in it.
  std::pair<ggml_tensor*, size_t> locate(const float* address) const {
    const auto& [start, tensor] = *std::prev(tensors_.upper_bound(address));
    return {tensor, (address - start) * sizeof(float)};
  }

  ggml_tensor* view(ggml_context* context, const float* address, int64_t columns,
                    int64_t rows) const {
    const auto [tensor, offset] = locate(address);
    return ggml_view_2d(context, tensor, columns, rows, columns * sizeof(float), offset);
  }

  // The last operation writes straight to the output, so that no copy is timed.
  void end_in(ggml_cgraph* graph, ggml_tensor* result, const float* output) const {
    std::tie(result->view_src, result->view_offs) = locate(output);
    ggml_build_forward_expand(graph, result);
  }

  ggml_tensor* causal_mask(const SequenceRun& run, int window, int64_t positions) {
    if (mask_ != nullptr) return mask_;  // All the copies of a case have the same shape.
    const int64_t rows = round_up(run.tokens, kMaskPadding);
    std::vector<ggml_fp16_t> mask(static_cast<size_t>(rows * positions),
                                  ggml_fp32_to_fp16(-INFINITY));
    for (int token = 0; token < run.tokens; ++token) {
      const int end = run.first_position + token + 1;
      const int seen = window > 0 ? std::min(window, end) : end;
      std::fill_n(&mask[token * positions + end - seen], seen, 0);
    }
    return mask_ = arena_.tensor(GGML_TYPE_F16, positions, rows, mask.data());
  }

  // A graph is built at its first call, and then cached under the addresses of two of its operands.
  template <class Build>
  void run_graph(const void* first, const void* second, const Build& build) {
    ggml_cgraph*& graph = graphs_[{first, second}];
    if (graph == nullptr) graph = arena_.graph(build);
    arena_.compute(graph);
  }

  GgmlArena arena_;
  std::deque<PageBuffer> names_;
  std::map<const float*, ggml_tensor*> tensors_;
  std::deque<GgmlMatrix> matrices_;
  std::deque<GgmlCache> caches_;
  std::map<std::pair<const void*, const void*>, ggml_cgraph*> graphs_;
  ggml_tensor* mask_ = nullptr;
};

}  // namespace

std::unique_ptr<Device> make_ggml_device(ggml_backend_dev_t device, int threads) {
  return std::make_unique<GgmlDevice>(device, threads);
}

}  // namespace dyno
