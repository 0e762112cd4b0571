#include "plugin/graph_pair.h"

#include <ggml-cpu.h>

#include <cmath>

#include "base/units.h"
#include "model/quant/half.h"
#include "model/synthetic/random_weights.h"
#include "plugin/admission.h"

namespace dyno::test {
namespace {

constexpr int64_t kGraphBytes = 64 * kMebibyte;

plugin::PluginContext plugin_context_with(const KernelSet& kernels, const Path& profiles) {
  static const plugin::PluginContext real = [] {
    setenv("LLM_DYNO_PLUGIN_WITH_GPU", "1", 1);
    return plugin::make_plugin_context();
  }();
  return {kernels, real.machine, real.team, profiles};
}

}  // namespace

ggml_tensor* GraphPair::Builder::weights(TensorType type, const Shape& shape, const char* name) {
  ggml_tensor* tensor = ggml_new_tensor(context, static_cast<ggml_type>(type), 4, shape.data());
  ggml_set_name(tensor, name);
  const std::span stored(static_cast<uint8_t*>(tensor->data), ggml_nbytes(tensor));
  fill_random_weights(type, ggml_nelements(tensor), 0.1F, random_, stored.data());
  if (buffer_ == nullptr) return tensor;
  tensor->data = buffer_->base() + used_bytes_;
  used_bytes_ += round_up(plugin::WeightBuffer::bytes_for(*tensor, kernels_),
                          plugin::WeightBuffer::kAlignment);
  buffer_->place(*tensor);
  buffer_->write(*tensor, stored, 0);
  return tensor;
}

ggml_tensor* GraphPair::Builder::stored_weights(TensorType type, const Shape& shape) {
  ggml_tensor* tensor = ggml_new_tensor(context, static_cast<ggml_type>(type), 4, shape.data());
  fill_random_weights(type, ggml_nelements(tensor), 1, random_,
                      static_cast<uint8_t*>(tensor->data));
  return tensor;
}

ggml_tensor* GraphPair::Builder::values(TensorType type, const Shape& shape) {
  ggml_tensor* tensor = ggml_new_tensor(context, static_cast<ggml_type>(type), 4, shape.data());
  const std::vector<float> floats = random_floats(ggml_nelements(tensor), random_);
  ggml_quantize_chunk(tensor->type, floats.data(), tensor->data, 0, ggml_nrows(tensor), shape[0],
                      nullptr);
  return tensor;
}

ggml_tensor* GraphPair::Builder::integers(const Shape& shape,
                                          const std::vector<int32_t>& numbers) const {
  ggml_tensor* tensor = ggml_new_tensor(context, GGML_TYPE_I32, 4, shape.data());
  std::copy(numbers.begin(), numbers.end(), static_cast<int32_t*>(tensor->data));
  return tensor;
}

ggml_tensor* GraphPair::Builder::mask(const Shape& shape,
                                      const std::function<float(int, int, int)>& bias) const {
  ggml_tensor* tensor = ggml_new_tensor(context, GGML_TYPE_F16, 4, shape.data());
  for (int64_t index = 0; index < ggml_nelements(tensor); ++index) {
    static_cast<uint16_t*>(tensor->data)[index] = float_to_half(
        bias(index % shape[0], index / shape[0] % shape[1], index / shape[0] / shape[1]));
  }
  return tensor;
}

GraphPair::GraphPair(const KernelSet& kernels, int threads, const Path& profiles)
    : plugin_context_(plugin_context_with(kernels, profiles)), executor_(plugin_context_) {
  executor_.set_threads(threads);
}

std::vector<std::vector<float>> GraphPair::compute(const Build& build,
                                                   plugin::WeightBuffer* buffer) {
  const std::unique_ptr<ggml_context, decltype(&ggml_free)> context(
      ggml_init({kGraphBytes, nullptr, false}), ggml_free);
  Builder builder(context.get(), buffer, plugin_context_.kernels);
  const std::vector<ggml_tensor*> nodes = build(builder);
  ggml_cgraph* graph = ggml_new_graph(context.get());
  for (ggml_tensor* node : nodes) {
    if (!plugin::can_multiply(*node, plugin_context_.kernels) && !plugin::can_attend(*node)) {
      return {};
    }
    std::fill_n(static_cast<float*>(node->data), ggml_nelements(node), NAN);
    ggml_build_forward_expand(graph, node);
  }
  if (buffer == nullptr) {
    ggml_graph_compute_with_ctx(context.get(), graph, 1);
  } else {
    executor_.compute(*graph);
  }
  std::vector<std::vector<float>> results;
  for (const ggml_tensor* node : nodes) {
    const auto* first = static_cast<const float*>(node->data);
    results.emplace_back(first, first + ggml_nelements(node));
  }
  return results;
}

std::vector<std::vector<float>> GraphPair::plugin_results(const Build& build) {
  plugin::WeightBuffer buffer(kGraphBytes, plugin_context_.kernels, 1, plugin_context_.team);
  return compute(build, &buffer);
}

double GraphPair::error_of(const Build& build) {
  const auto actual = plugin_results(build);
  if (actual.empty()) return HUGE_VAL;
  const auto expected = compute(build, nullptr);
  double largest = 0;
  for (size_t index = 0; index < actual.size(); ++index) {
    largest = std::max(largest, relative_error(actual[index], expected[index]));
  }
  return largest;
}

}  // namespace dyno::test
