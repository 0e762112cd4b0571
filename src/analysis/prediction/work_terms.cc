#include "analysis/prediction/work_terms.h"

#include <cmath>

#include "base/text.h"

namespace dyno {
namespace {

// A prompt runs in micro-batches of this many tokens, each of which reads the weights again.
constexpr double kPassTokens = 512;

std::string typed_term(const char* group, TensorType type) {
  return std::string(group) + "/" + to_lower(type_name(type));
}

std::string term_metric(const std::string& name) {
  return std::string(metric_key::kWorkTermPrefix) + name;
}

std::string matmul_term(TensorType type) {
  const TypeTraits* traits = find_traits(type);
  const int64_t block = traits == nullptr ? 256 : traits->block_weights;
  if (block == 1) return typed_term(term::kFloats, type);
  return typed_term(block < 256 ? term::kBlocks : term::kSuperblocks, type);
}

void count_tensor(const TensorCost& tensor, double tokens, Terms& terms) {
  const double own_tokens = tensor.is_for_last_token ? 1 : tokens;
  // This is the expected share of experts that are read, if tokens choose theirs independently.
  const double touched = 1 - std::pow(1 - tensor.active_share, std::min(own_tokens, kPassTokens));
  const double reads = touched * std::ceil(own_tokens / kPassTokens);
  terms[term::kWeights] += static_cast<double>(tensor.bytes) * reads;
  if (tensor.is_in_place) {
    terms[typed_term(term::kUnpacked, tensor.type)] += tensor.multiplied_weights * reads;
  }
  const double operations = 2 * tensor.multiplied_weights * tensor.active_share * own_tokens;
  terms[matmul_term(tensor.type)] += operations;
  if (tensor.is_routed) terms[term::kExperts] += operations;
  terms[term::kRows] += tensor.rows * tensor.active_share * own_tokens;
}

}  // namespace

Terms count_terms(const CostModel& cost, const SpeedTest& test, const Holds& holds) {
  const double tokens = test.is_prefill() ? test.tokens : 1;
  const double depth = test.depth + (test.is_prefill() ? 0 : (test.tokens - 1) / 2.0);
  const double passes = std::ceil(tokens / kPassTokens);
  Terms terms;
  for (const TensorCost& tensor : cost.tensors()) {
    if (!holds || holds(tensor.layer, tensor.is_routed)) count_tensor(tensor, tokens, terms);
  }
  for (int layer = 0; layer < cost.layer_count(); ++layer) {
    if (cost.layer(layer).expert_bytes > 0 && (!holds || holds(layer, true))) {
      terms[term::kRouters] += passes;
    }
    if (holds && !holds(layer, false)) continue;
    const Work attention = cost.attention_work(layer, tokens, depth);
    terms[term::kLayers] += passes;
    terms[typed_term(term::kCache, cost.cache_type())] += attention.bytes;
    terms[typed_term(term::kAttention, cost.cache_type())] +=
        attention.float_operations + attention.integer_operations;
  }
  std::erase_if(terms, [](const auto& entry) { return entry.second == 0; });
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

Properties terms_as_metrics(const Terms& terms) {
  Properties metrics;
  for (const auto& [name, amount] : terms) metrics[term_metric(name)] = amount;
  return metrics;
}

void store_terms(const Terms& terms, Result& result) {
  for (const auto& [name, amount] : terms) result.metrics[term_metric(name)] = amount;
}

bool has_stored_terms(const Result& result) {
  return result.metrics.contains(term_metric(term::kWeights));
}

Terms stored_terms(const Result& result) {
  Terms terms;
  for (const auto& metric : result.metrics) {
    if (!metric.first.starts_with(metric_key::kWorkTermPrefix)) continue;
    terms[metric.first.substr(metric_key::kWorkTermPrefix.size())] =
        property_number(result.metrics, metric.first).value_or(0);
  }
  return terms;
}

}  // namespace dyno
