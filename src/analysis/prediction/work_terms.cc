#include "analysis/prediction/work_terms.h"

#include <cmath>

#include "base/text.h"

namespace dyno {
namespace {

constexpr std::string_view kTermPrefix = "work_";
constexpr double kPassTokens = 512;  // A longer prompt reads the weights again.

std::string matmul_term(TensorType type) {
  const TypeTraits* traits = find_traits(type);
  const int64_t block = traits == nullptr ? 256 : traits->block_weights;
  const char* group = block == 1 ? "floats/" : (block < 256 ? "blocks/" : "superblocks/");
  return group + to_lower(type_name(type));
}

void count_tensor(const TensorCost& tensor, double tokens, Terms& terms) {
  const double own_tokens = tensor.is_for_last_token ? 1 : tokens;
  // Tokens are taken to choose their experts independently.
  const double touched = 1 - std::pow(1 - tensor.active_share, std::min(own_tokens, kPassTokens));
  terms["weights"] +=
      static_cast<double>(tensor.bytes) * touched * std::ceil(own_tokens / kPassTokens);
  const double operations = 2 * tensor.multiplied_weights * tensor.active_share * own_tokens;
  terms[matmul_term(tensor.type)] += operations;
  if (tensor.is_routed) terms["experts"] += operations;
  terms["rows"] += tensor.rows * tensor.active_share * own_tokens;
}

}  // namespace

Terms count_terms(const CostModel& cost, const SpeedTest& test, const Holds& holds) {
  const double tokens = test.is_prefill() ? test.tokens : 1;
  const double depth = test.depth + (test.is_prefill() ? 0 : (test.tokens - 1) / 2.0);
  const double passes = std::ceil(tokens / kPassTokens);
  const std::string cache_type = to_lower(type_name(cost.cache_type()));
  Terms terms;
  for (const TensorCost& tensor : cost.tensors()) {
    if (!holds || holds(tensor.layer, tensor.is_routed)) count_tensor(tensor, tokens, terms);
  }
  for (int layer = 0; layer < cost.layer_count(); ++layer) {
    if (cost.layer(layer).expert_bytes > 0 && (!holds || holds(layer, true))) {
      terms["routers"] += passes;
    }
    if (holds && !holds(layer, false)) continue;
    const Work attention = cost.attention_work(layer, tokens, depth);
    terms["layers"] += passes;
    terms["cache/" + cache_type] += attention.bytes;
    terms["attention/" + cache_type] += attention.float_operations + attention.integer_operations;
  }
  std::erase_if(terms, [](const auto& term) { return term.second == 0; });
  return terms;
}

std::string term_group(const std::string& name) {
  return name.substr(0, name.find('/'));
}

double sum_of_group(const Terms& terms, std::string_view group) {
  double sum = 0;
  for (const auto& [name, amount] : terms) sum += term_group(name) == group ? amount : 0;
  return sum;
}

void store_terms(const Terms& terms, Result& result) {
  for (const auto& [name, amount] : terms) result.metrics[std::string(kTermPrefix) + name] = amount;
}

Terms stored_terms(const Result& result) {
  Terms terms;
  for (const auto& metric : result.metrics) {
    if (!metric.first.starts_with(kTermPrefix)) continue;
    terms[metric.first.substr(kTermPrefix.size())] =
        property_number(result.metrics, metric.first).value_or(0);
  }
  return terms;
}

}  // namespace dyno
