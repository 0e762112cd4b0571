#include "model/cost/kernel_case.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

using enum KernelCase::Kind;

constexpr int kMaxCaseNumber = 1 << 20;
// A matmul of up to this many tokens stands for decode, where weights come from DRAM.
constexpr int kMaxDecodeTokens = 8;

struct Form {
  KernelCase::Kind kind;
  std::string_view name;
  std::string_view description;
};

// One pattern both prints and reads a name. A kind's plain form comes before its longer one.
constexpr Form kForms[] = {
    {kAttentionPrefill, "attention/prefill-{type}-h{heads}-kv{kv_heads}-d{head_size}-n{positions}",
     "causal prefill of {positions} tokens, {heads}:{kv_heads} heads of {head_size}, {type} cache"},
    {kAttentionPrefill,
     "attention/prefill-{type}-h{heads}-kv{kv_heads}-d{head_size}-n{positions}-w{window}",
     "prefill of {positions} tokens in a window of {window}, {heads}:{kv_heads} heads of "
     "{head_size}, {type} cache"},
    {kAttentionDecode, "attention/decode-{type}-h{heads}-kv{kv_heads}-d{head_size}-n{positions}",
     "one token over {positions} positions, {heads}:{kv_heads} heads of {head_size}, {type} cache"},
    {kPagedDecode,
     "attention/paged-{type}-h{heads}-kv{kv_heads}-d{head_size}-n{positions}-s{tokens}",
     "one token each of {tokens} x {positions} positions, {heads}:{kv_heads} heads of {head_size}, "
     "paged {type} cache"},
    {kPagedDecode,
     "attention/paged-{type}-h{heads}-kv{kv_heads}-d{head_size}-n{positions}-s{tokens}-w{window}",
     "one token each of {tokens} x {positions} positions in a window of {window}, "
     "{heads}:{kv_heads} heads of {head_size}, paged {type} cache"},
    {kRope, "rope/{pairing}-{scaling}-h{heads}-d{head_size}-t{tokens}",
     "{tokens} x {heads} heads of {head_size}, {pairing} pairs, {scaling} scaling"},
    {kRmsNorm, "norm/rms-{columns}-t{tokens}", "RMSNorm of {tokens} x {columns} floats"},
    {kLayerNorm, "norm/layer-{columns}-t{tokens}", "LayerNorm of {tokens} x {columns} floats"},
    {kExperts, "matmul/experts-{type}-{rows}x{columns}-{active}of{experts}-t{tokens}",
     "{active} of {experts} gated {type} experts, {rows} wide, on {tokens} x {columns} inputs"},
    {kExperts, "matmul/experts-{type}-{rows}x{columns}-{active}of{experts}-t{tokens}-{activation}",
     "{active} of {experts} {activation} {type} experts, {rows} wide, on {tokens} x {columns} "
     "inputs"},
    {kMatmul, "matmul/{type}-{rows}x{columns}-t{tokens}",
     "{rows} x {columns} {type} weights on {tokens} x {columns} inputs"},
    {kLora, "lora/r{rank}-{type}-{rows}x{columns}-t{tokens}",
     "rank {rank} with its {rows} x {columns} {type} base product, on {tokens} x {columns} inputs"},
    {kModelPrefill, "e2e/pp{tokens}-{model}", "a prompt of {tokens} tokens through {model}"},
    {kModelDecode, "e2e/tg{tokens}-{model}", "{tokens} tokens, one by one, through {model}"},
};

const Form& form_of(const KernelCase& shape) {
  const Form* plain = std::find_if(std::begin(kForms), std::end(kForms),
                                   [&](const Form& form) { return form.kind == shape.kind; });
  return plain[shape.window > 0 || shape.activation != "silu" ? 1 : 0];
}

constexpr std::pair<std::string_view, int KernelCase::*> kNumbers[] = {
    {"tokens", &KernelCase::tokens},       {"rows", &KernelCase::rows},
    {"columns", &KernelCase::columns},     {"heads", &KernelCase::heads},
    {"kv_heads", &KernelCase::kv_heads},   {"head_size", &KernelCase::head_size},
    {"positions", &KernelCase::positions}, {"rank", &KernelCase::rank},
    {"experts", &KernelCase::experts},     {"active", &KernelCase::active_experts},
    {"window", &KernelCase::window}};

std::string field_text(const KernelCase& shape, std::string_view field) {
  for (const auto& [name, member] : kNumbers) {
    if (name == field) return std::to_string(shape.*member);
  }
  if (field == "type") return to_lower(type_name(shape.type));
  if (field == "model") return shape.model;
  if (field == "activation") return shape.activation;
  return field == "pairing" ? shape.pairing : shape.scaling;
}

// Takes the field's value off the front of `text`.
bool read_field(std::string_view field, std::string_view& text, KernelCase& shape) {
  const auto take = [&](size_t length) {
    const std::string_view taken = text.substr(0, length);
    text.remove_prefix(taken.size());
    return taken;
  };
  for (const auto& [name, member] : kNumbers) {
    if (name != field) continue;
    const int64_t number = parse_integer(take(text.find_first_not_of("0123456789"))).value_or(0);
    shape.*member = static_cast<int>(std::min<int64_t>(number, kMaxCaseNumber));
    return number > 0 && number <= kMaxCaseNumber;
  }
  if (field == "model") return !(shape.model = take(text.size())).empty();
  const std::string word = to_lower(take(text.find('-')));
  if (field == "pairing") return (shape.pairing = word) == "adjacent" || word == "halves";
  if (field == "scaling") {
    return (shape.scaling = word) == "plain" || word == "linear" || word == "ntk";
  }
  if (field == "activation") {
    return (shape.activation = word) == "silu" || word == "gelu" || word == "clamped";
  }
  const std::optional<TensorType> type = find_weight_type(word);
  shape.type = type.value_or(shape.type);
  return type.has_value();
}

// Calls piece(literal, field) for each literal and the field after it, while it returns true.
template <class Piece>
bool for_each_piece(std::string_view pattern, Piece piece) {
  for (const std::string_view part : split(pattern, '}')) {
    const size_t brace = std::min(part.find('{'), part.size());
    if (!piece(part.substr(0, brace), part.substr(std::min(brace + 1, part.size())))) return false;
  }
  return true;
}

template <class TextOf>
std::string fill_in(std::string_view pattern, TextOf text_of) {
  std::string text;
  for_each_piece(pattern, [&](std::string_view literal, std::string_view field) {
    text.append(literal).append(field.empty() ? "" : text_of(field));
    return true;
  });
  return text;
}

bool matches(std::string_view pattern, std::string_view text, KernelCase& shape) {
  const auto take_piece = [&](std::string_view literal, std::string_view field) {
    if (!equal_ignoring_case(text.substr(0, literal.size()), literal)) return false;
    text.remove_prefix(literal.size());
    return field.empty() || read_field(field, text, shape);
  };
  return for_each_piece(pattern, take_piece) && text.empty();
}

bool has_numbers_in_range(const KernelCase& shape) {
  return for_each_piece(form_of(shape).name, [&](std::string_view, std::string_view field) {
    return std::none_of(std::begin(kNumbers), std::end(kNumbers), [&](const auto& number) {
      const int value = shape.*number.second;
      return number.first == field && (value < 1 || value > kMaxCaseNumber);
    });
  });
}

// Returns what the case needs and lacks, or an empty string if its numbers fit together.
std::string shape_fault(const KernelCase& shape) {
  if (!has_numbers_in_range(shape)) return fmt::format("sizes from 1 to {}", kMaxCaseNumber);
  const int64_t block = find_traits(shape.type)->block_weights;
  if (shape.is_attention()) {
    if (std::count(std::begin(kCacheTypes), std::end(kCacheTypes), shape.type) == 0) {
      return "a KV cache of f16, bf16 or q8_0";
    }
    if (shape.heads % shape.kv_heads != 0) return "heads that are a multiple of its KV heads";
    return shape.head_size % block == 0 ? "" : "a head size that is a multiple of 32";
  }
  if (shape.kind == kRope && (shape.head_size % 2 != 0 || shape.head_size < 4)) {
    return "an even head size of 4 or more";
  }
  if (shape.columns % block != 0 || (shape.kind == kExperts && shape.rows % block != 0)) {
    return fmt::format("widths that are a multiple of {}", block);
  }
  if (shape.active_experts > shape.experts || shape.experts > shape.columns) {
    return "no more active experts than experts, and no more experts than columns";
  }
  return "";
}

void require_valid_case(const KernelCase& shape, std::string_view name) {
  if (const std::string fault = shape_fault(shape); !fault.empty()) {
    throw UsageError("the case '{}' needs {}.", name, fault);
  }
}

double bytes_of(TensorType type, double values) {
  return values * static_cast<double>(stored_bytes(type, 256)) / 256;
}

// Returns the number of weights, or of values in the KV cache, in one copy.
double stored_values(const KernelCase& shape) {
  if (shape.is_attention()) {
    const double positions =
        shape.kind == kPagedDecode ? 1.0 * shape.tokens * shape.seen_positions() : shape.positions;
    return 2.0 * shape.kv_heads * shape.head_size * positions;
  }
  return (shape.kind == kExperts ? 3.0 * shape.experts : 1.0) * shape.rows * shape.columns;
}

double activation_bytes(const KernelCase& shape) {
  const double heads = shape.kind == kRope ? shape.heads : shape.heads + shape.kv_heads;
  if (shape.head_size > 1) return 8 * heads * shape.head_size * shape.tokens;
  const bool is_matmul = shape.kind == kMatmul || shape.kind == kLora;
  return 4.0 * shape.tokens * (shape.columns + (is_matmul ? shape.rows : shape.columns));
}

}  // namespace

std::string KernelCase::name() const {
  return fill_in(form_of(*this).name,
                 [&](std::string_view field) { return field_text(*this, field); });
}

std::string KernelCase::description() const {
  return fill_in(form_of(*this).description,
                 [&](std::string_view field) { return field_text(*this, field); });
}

std::string KernelCase::group() const {
  return std::string(split(form_of(*this).name, '/').front());
}

bool KernelCase::rotates() const {
  if (kind == kMatmul || kind == kLora) return tokens <= kMaxDecodeTokens;
  return kind == kAttentionDecode || kind == kPagedDecode || kind == kExperts;
}

Work KernelCase::work() const {
  const double count = tokens;
  const double values = stored_values(*this);
  // Where copies rotate, activations stay in the CPU's caches and only the copy comes from DRAM.
  const double moved = rotates() ? 0 : activation_bytes(*this);
  switch (kind) {
    case kRope:
      return {.bytes = moved, .float_operations = 3 * count * heads * head_size};
    case kRmsNorm:
    case kLayerNorm:
      return {.bytes = moved, .float_operations = (kind == kRmsNorm ? 4 : 7) * count * columns};
    case kAttentionPrefill:
    case kAttentionDecode:
    case kPagedDecode: {
      const double seen = seen_positions();
      // Attention is causal, so a prompt's first tokens attend to fewer positions.
      const double unseen = kind == kAttentionPrefill ? seen * (seen - 1) / 2 : 0;
      return multiply_add(type, bytes_of(type, values) + moved,
                          2.0 * heads * head_size * (count * seen - unseen));
    }
    case kExperts:
      return multiply_add(type,
                          bytes_of(type, values) * std::min(1.0, count * active_experts / experts),
                          values / experts * active_experts * count);
    default:
      const double adapter = static_cast<double>(rank) * (rows + columns);
      return multiply_add(type, bytes_of(type, values) + moved, values * count) +=
             multiply_add(TensorType::kF32, 4 * adapter, adapter * count);
  }
}

double KernelCase::memory_bytes() const {
  const double slots = kind == kExperts ? 1.0 * tokens * active_experts : 0;
  return bytes_of(type, stored_values(*this)) + activation_bytes(*this) +
         4 * (rank + slots) * (rows + columns);
}

KernelCase checked_kernel_case(KernelCase shape) {
  require_valid_case(shape, shape.name());
  return shape;
}

KernelCase parse_kernel_case(std::string_view name) {
  name = trim(name);
  std::vector<std::string> all_forms;
  std::vector<std::string> group_forms;
  for (const Form& form : kForms) {
    KernelCase shape{.kind = form.kind};
    if (matches(form.name, name, shape)) {
      if (shape.kind == kAttentionPrefill) shape.tokens = shape.positions;
      require_valid_case(shape, name);
      return shape;
    }
    all_forms.emplace_back(form.name);
    if (to_lower(name).starts_with(shape.group())) group_forms.push_back(all_forms.back());
  }
  throw UsageError(
      "'{}' is not the name of a case. 'llm-dyno kernels --list' shows some; the forms are:\n  {}",
      name, join(group_forms.empty() ? all_forms : group_forms, "\n  "));
}

}  // namespace dyno
