#include "dyno/plans.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>

#include "base/arithmetic.h"
#include "compute/tuner/request_fields.h"

namespace dyno {
namespace {

constexpr int kLargestBucket = 1 << 30;

int power_of_two_above(int count) {
  return static_cast<int>(std::bit_ceil(static_cast<unsigned>(std::min(count, kLargestBucket))));
}

std::string phase_name(Phase phase) {
  return phase == Phase::kPrefill ? "prefill" : "decode";
}

// Repacked weights have no such field, because profiles that were stored before there was a choice
// have none.
RequestFields with_layout(bool is_in_place, RequestFields fields) {
  if (is_in_place) fields.emplace("layout", "inplace");
  return fields;
}

RequestFields own_fields(const DenseRequest& dense) {
  constexpr const char* kRoles[] = {"qkv", "attention-output", "gate-up", "down", "head"};
  return with_layout(dense.is_in_place, {{"kind", "dense"},
                                         {"phase", phase_name(dense.phase)},
                                         {"role", kRoles[static_cast<int>(dense.role)]},
                                         {"tokens", dense.tokens},
                                         {"input_features", dense.input_features},
                                         {"output_features", dense.output_features},
                                         {"weight_format", dense.weight_format}});
}

RequestFields own_fields(const AttentionRequest& attention) {
  constexpr const char* kFamilies[] = {"contiguous", "paged", "strided"};
  return {{"kind", "attention"},
          {"family", kFamilies[static_cast<int>(attention.family)]},
          {"max_context", attention.max_context},
          {"query_heads", attention.query_heads},
          {"kv_heads", attention.kv_heads},
          {"head_size", attention.head_size},
          {"value_head_size", attention.value_head_size},
          {"block_size", attention.block_size},
          {"kv_type", attention.kv_type},
          {"sliding_window", attention.sliding_window}};
}

RequestFields own_fields(const ExpertsRequest& experts) {
  constexpr const char* kActivations[] = {"silu", "gelu", "clamped"};
  return with_layout(experts.is_in_place,
                     {{"kind", "experts"},
                      {"phase", phase_name(experts.phase)},
                      {"tokens", experts.tokens},
                      {"experts", experts.experts},
                      {"active_experts", experts.active_experts},
                      {"hidden_width", experts.hidden_width},
                      {"expert_width", experts.expert_width},
                      {"activation", kActivations[static_cast<int>(experts.activation)]},
                      {"storage", experts.storage}});
}

RequestFields own_fields(const DeltaNetRequest& delta) {
  return {{"kind", "delta-net"},
          {"phase", phase_name(delta.phase)},
          {"tokens", delta.tokens},
          {"key_heads", delta.key_heads},
          {"value_heads", delta.value_heads},
          {"key_size", delta.key_size},
          {"value_size", delta.value_size},
          {"decay", delta.has_channel_decay ? "kda" : "gdn"}};
}

RequestFields own_fields(const CustomRequest& custom) {
  RequestFields fields{{"kind", "custom"}, {"kernel", custom.kernel}};
  for (const auto& [name, size] : custom.shape) fields.emplace("shape." + name, size);
  return fields;
}

std::string field_text(const RequestField& field) {
  const auto* number = std::get_if<int64_t>(&field);
  return number != nullptr ? std::to_string(*number) : std::get<std::string>(field);
}

}  // namespace

int bucket_tokens(int tokens) {
  if (tokens <= 16) return tokens;
  if (tokens <= 256 || tokens > 4096) return power_of_two_above(tokens);
  return round_up(tokens, tokens <= 2048 ? 256 : 512);
}

Request bucketed(Request request) {
  if (auto* dense = std::get_if<DenseRequest>(&request)) {
    dense->tokens = bucket_tokens(dense->tokens);
  }
  if (auto* experts = std::get_if<ExpertsRequest>(&request)) {
    experts->tokens = bucket_tokens(experts->tokens);
  }
  if (auto* delta = std::get_if<DeltaNetRequest>(&request)) {
    delta->tokens = bucket_tokens(delta->tokens);
  }
  if (auto* attention = std::get_if<AttentionRequest>(&request)) {
    attention->max_context = power_of_two_above(std::max(attention->max_context, 512));
  }
  return request;
}

RequestFields fields_of(const Request& request) {
  return std::visit([](const auto& own) { return own_fields(own); }, request);
}

std::string describe(const RequestFields& fields) {
  const auto at = [&](const char* name) {
    const auto found = fields.find(name);
    return found == fields.end() ? "?" : field_text(found->second);
  };
  const std::string layout = fields.contains("layout") ? "-" + at("layout") : "";
  if (at("kind") == "dense") {
    return fmt::format("{}/{}-{}-{}x{}-t{}{}", at("phase"), at("role"), at("weight_format"),
                       at("output_features"), at("input_features"), at("tokens"), layout);
  }
  if (at("kind") == "experts") {
    return fmt::format("{}/experts-{}-{}x{}-{}of{}-t{}-{}{}", at("phase"), at("storage"),
                       at("expert_width"), at("hidden_width"), at("active_experts"), at("experts"),
                       at("tokens"), at("activation"), layout);
  }
  if (at("kind") == "delta-net") {
    return fmt::format("{}/delta-h{}-k{}-d{}{}-t{}{}", at("phase"), at("value_heads"),
                       at("key_heads"), at("key_size"),
                       at("value_size") == at("key_size") ? "" : "-v" + at("value_size"),
                       at("tokens"), at("decay") == "gdn" ? "" : "-" + at("decay"));
  }
  if (at("kind") == "attention") {
    return fmt::format("decode/{}-{}-h{}-kv{}-d{}{}-b{}-n{}{}", at("family"), at("kv_type"),
                       at("query_heads"), at("kv_heads"), at("head_size"),
                       at("value_head_size") == at("head_size") ? "" : "-v" + at("value_head_size"),
                       at("block_size"), at("max_context"),
                       at("sliding_window") == "0" ? "" : "-w" + at("sliding_window"));
  }
  std::string text = at(at("kind") == "custom" ? "kernel" : "kind");
  for (const auto& [name, field] : fields) {
    if (name == "kind" || name == "kernel") continue;
    text += fmt::format(" {}={}", name.substr(name.find('.') + 1), field_text(field));
  }
  return text;
}

std::string describe(const Request& request) {
  return describe(fields_of(request));
}

std::string describe(const Plan& plan) {
  std::string text = plan.name;
  for (const auto& [name, value] : plan.parameters) text += fmt::format(" {}={}", name, value);
  return text;
}

}  // namespace dyno
