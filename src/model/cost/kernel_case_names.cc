// Prints, reads and checks the names of kernel cases.
#include <algorithm>
#include <optional>
#include <span>
#include <vector>

#include "base/error.h"
#include "base/text.h"
#include "model/cost/kernel_case.h"

namespace dyno {
namespace {

using enum KernelCase::Kind;

struct Form {
  KernelCase::Kind kind;
  std::string_view name;
  std::string_view description;
};

// One pattern both prints and reads a name. A part in brackets has one field, and is left out while
// that field has its default value.
constexpr Form kForms[] = {
    {kAttentionPrefill,
     "attention/"
     "prefill-{type}-h{heads}-kv{kv_heads}-d{head_size}[-latent{value_size}]-n{positions}[-w{"
     "window}]",
     "causal prefill of {positions} tokens[ in a window of {window}], {heads}:{kv_heads} heads of "
     "{head_size}[ with a latent of {value_size}], {type} cache"},
    {kAttentionDecode,
     "attention/decode-{type}-h{heads}-kv{kv_heads}-d{head_size}[-latent{value_size}]-n{positions}",
     "one token over {positions} positions, {heads}:{kv_heads} heads of {head_size}[ with a latent "
     "of {value_size}], {type} cache"},
    {kPagedDecode,
     "attention/"
     "paged-{type}-h{heads}-kv{kv_heads}-d{head_size}[-latent{value_size}]-n{positions}-s{tokens}[-"
     "w{window}]",
     "one token each of {tokens} x {positions} positions[ in a window of {window}], "
     "{heads}:{kv_heads} heads of {head_size}[ with a latent of {value_size}], paged {type} cache"},
    {kDeltaNet,
     "recurrent/"
     "delta-h{heads}-k{kv_heads}-d{head_size}[-v{value_size}][-c{taps}]-t{tokens}[-s{sequences}][-{"
     "decay}]",
     "gated delta net[ with {decay}] on [{sequences} x ]{tokens} tokens, {heads}:{kv_heads} heads "
     "of {head_size}[ x {value_size}], with its convolution[ of {taps}] and gated norm"},
    {kConvolution, "recurrent/conv-{columns}[-c{taps}]-t{tokens}",
     "causal convolution of {taps} taps and SiLU on {tokens} x {columns} floats"},
    {kGatedNorm, "recurrent/norm-h{heads}-d{head_size}-t{tokens}",
     "gated RMSNorm of {tokens} x {heads} heads of {head_size}"},
    {kRope, "rope/{pairing}-{scaling}-h{heads}-d{head_size}-t{tokens}",
     "{tokens} x {heads} heads of {head_size}, {pairing} pairs, {scaling} scaling"},
    {kRmsNorm, "norm/rms-{columns}-t{tokens}", "RMSNorm of {tokens} x {columns} floats"},
    {kLayerNorm, "norm/layer-{columns}-t{tokens}", "LayerNorm of {tokens} x {columns} floats"},
    {kExperts,
     "matmul/"
     "experts-{type}-{rows}x{columns}-{active}of{experts}-t{tokens}[-{activation}][-shared{shared}]"
     "[-{scoring}][-{layout}]",
     "{active} of {experts} {activation} {type} experts[ {layout}], {rows} wide, [a shared one of "
     "{shared}, ][{scoring} routing, ]on {tokens} x {columns} inputs"},
    {kMatmul, "matmul/{type}-{rows}x{columns}-t{tokens}[-{layout}]",
     "{rows} x {columns} {type} weights[ {layout}] on {tokens} x {columns} inputs"},
    {kLora, "lora/r{rank}-{type}-{rows}x{columns}-t{tokens}[-{layout}]",
     "rank {rank} with its {rows} x {columns} {type} base product[ {layout}], on {tokens} x "
     "{columns} inputs"},
    {kModelPrefill, "e2e/[{layout}-]pp{tokens}-{model}",
     "a prompt of {tokens} tokens through {model}[, {layout}]"},
    {kModelDecode, "e2e/[{layout}-]tg{tokens}-{model}",
     "{tokens} tokens, one by one, through {model}[, {layout}]"},
};

const Form& form_of(const KernelCase& shape) {
  return *std::find_if(std::begin(kForms), std::end(kForms),
                       [&](const Form& form) { return form.kind == shape.kind; });
}

constexpr std::pair<std::string_view, int KernelCase::*> kNumbers[] = {
    {"tokens", &KernelCase::tokens},
    {"rows", &KernelCase::rows},
    {"columns", &KernelCase::columns},
    {"heads", &KernelCase::heads},
    {"kv_heads", &KernelCase::kv_heads},
    {"head_size", &KernelCase::head_size},
    {"positions", &KernelCase::positions},
    {"rank", &KernelCase::rank},
    {"experts", &KernelCase::experts},
    {"active", &KernelCase::active_experts},
    {"window", &KernelCase::window},
    {"value_size", &KernelCase::value_size},
    {"shared", &KernelCase::shared_rows},
    {"sequences", &KernelCase::sequences},
    {"taps", &KernelCase::taps}};

// A field that holds one of a few values. Each has a word for names, and one for descriptions.
struct WordField {
  std::string_view name;
  std::string_view name_words;  // They are in the order of the values, with commas between.
  std::string_view description_words;
  size_t (*get)(const KernelCase& shape);
  void (*set)(KernelCase& shape, size_t value);
};

template <auto Member>
constexpr WordField word_field(std::string_view name, std::string_view name_words,
                               std::string_view description_words = "") {
  return {name, name_words, description_words.empty() ? name_words : description_words,
          [](const KernelCase& shape) { return static_cast<size_t>(shape.*Member); },
          [](KernelCase& shape, size_t value) {
            shape.*Member = static_cast<std::remove_reference_t<decltype(shape.*Member)>>(value);
          }};
}

constexpr WordField kWordFields[] = {
    word_field<&KernelCase::pairing>("pairing", "adjacent,halves"),
    word_field<&KernelCase::scaling>("scaling", "plain,linear,ntk"),
    word_field<&KernelCase::activation>("activation", "silu,gelu,clamped", "gated,gelu,clamped"),
    word_field<&KernelCase::scoring>("scoring", "softmax,sigmoid"),
    word_field<&KernelCase::layout>("layout", "repacked,inplace", "repacked,in place"),
    word_field<&KernelCase::has_channel_decay>("decay", "gdn,kda", "one decay,channel decays")};

std::string field_text(const KernelCase& shape, std::string_view field,
                       std::string_view WordField::*words = &WordField::name_words) {
  for (const auto& [name, member] : kNumbers) {
    if (name == field) return std::to_string(shape.*member);
  }
  for (const WordField& own : kWordFields) {
    if (own.name == field) return std::string(split(own.*words, ',').at(own.get(shape)));
  }
  if (field == "type") return to_lower(type_name(shape.type));
  return field == "model" ? shape.model : "";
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
  for (const WordField& own : kWordFields) {
    if (own.name != field) continue;
    const std::vector<std::string_view> words = split(own.name_words, ',');
    const auto found = std::find(words.begin(), words.end(), word);
    if (found != words.end()) own.set(shape, static_cast<size_t>(found - words.begin()));
    return found != words.end();
  }
  const std::optional<TensorType> type = find_weight_type(word);
  shape.type = type.value_or(shape.type);
  return type.has_value();
}

// A pattern is a row of these. One that is not optional has no text after its field.
struct PatternPiece {
  std::string_view before;
  std::string_view field;
  std::string_view after;
  bool is_optional;

  bool is_shown(const KernelCase& shape) const {
    return !is_optional || field_text(shape, field) != field_text({}, field);
  }
};

std::vector<PatternPiece> pieces_of(std::string_view pattern) {
  std::vector<PatternPiece> pieces;
  const auto take_until = [&](std::string_view ends) {
    const std::string_view taken = pattern.substr(0, pattern.find_first_of(ends));
    pattern.remove_prefix(taken.size());
    return taken;
  };
  const auto skip = [&](char mark) {
    const bool is_next = pattern.starts_with(mark);
    if (is_next) pattern.remove_prefix(1);
    return is_next;
  };
  while (!pattern.empty()) {
    const bool is_optional = skip('[');
    const std::string_view before = take_until("{[");
    const std::string_view field = skip('{') ? take_until("}") : "";
    skip('}');
    pieces.push_back({before, field, is_optional ? take_until("]") : "", is_optional});
    skip(']');
  }
  return pieces;
}

std::string fill_in(std::string_view pattern, const KernelCase& shape,
                    std::string_view WordField::*words) {
  std::string text;
  for (const PatternPiece& piece : pieces_of(pattern)) {
    if (!piece.is_shown(shape)) continue;
    text.append(piece.before).append(field_text(shape, piece.field, words)).append(piece.after);
  }
  return text;
}

bool matches(std::string_view pattern, std::string_view text, KernelCase& shape) {
  for (const PatternPiece& piece : pieces_of(pattern)) {
    std::string_view rest = text;
    const auto take_literal = [&](std::string_view literal) {
      const std::string_view taken = rest.substr(0, literal.size());
      rest.remove_prefix(taken.size());
      return equal_ignoring_case(taken, literal);
    };
    KernelCase read = shape;
    if (take_literal(piece.before) &&
        (piece.field.empty() || read_field(piece.field, rest, read)) && take_literal(piece.after)) {
      text = rest;
      shape = read;
    } else if (!piece.is_optional) {
      return false;
    }
  }
  return text.empty();
}

bool has_numbers_in_range(const KernelCase& shape) {
  for (const PatternPiece& piece : pieces_of(form_of(shape).name)) {
    for (const auto& [name, member] : kNumbers) {
      const bool is_in_range = shape.*member >= 1 && shape.*member <= kMaxCaseNumber;
      if (name == piece.field && !is_in_range && piece.is_shown(shape)) return false;
    }
  }
  return true;
}

std::string shape_fault(const KernelCase& shape) {
  if (!has_numbers_in_range(shape)) return fmt::format("sizes from 1 to {}", kMaxCaseNumber);
  return shape.fault();
}

void require_valid_case(const KernelCase& shape, std::string_view name) {
  if (const std::string fault = shape_fault(shape); !fault.empty()) {
    throw UsageError("the case '{}' needs {}.", name, fault);
  }
}

}  // namespace

std::string KernelCase::name() const {
  return fill_in(form_of(*this).name, *this, &WordField::name_words);
}

std::string KernelCase::description() const {
  return fill_in(form_of(*this).description, *this, &WordField::description_words);
}

std::string KernelCase::group() const {
  return std::string(split(form_of(*this).name, '/').front());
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
