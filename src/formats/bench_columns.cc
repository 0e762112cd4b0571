#include "formats/bench_columns.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/text.h"
#include "formats/plain_text.h"

namespace dyno {
namespace {

// This maps the short headings of llama-bench's and batched-bench's Markdown to their JSON names.
constexpr std::pair<std::string_view, std::string_view> kColumnNames[] = {
    {"model", "model_type"},
    {"backend", "backends"},
    {"ngl", "n_gpu_layers"},
    {"n_threads", "threads"},
    {"fa", "flash_attn"},
    {"mmap", "use_mmap"},
    {"dio", "use_direct_io"},
    {"sm", "split_mode"},
    {"nkvo", "no_kv_offload"},
    {"lm", "load_mode"},
    {"embd", "embeddings"},
    {"nopo", "no_op_offload"},
    {"noh", "no_host"},
    {"rpk", "repack"},
    {"ncmoe", "n_cpu_moe"},
    {"mg", "main_gpu"},
    {"dev", "devices"},
    {"ts", "tensor_split"},
    {"ot", "tensor_buft_overrides"},
    {"fitt", "fit_target"},
    {"fitc", "fit_min_ctx"},
    {"type_k", "kv_type"},
    {"t/s", "avg_ts"},
    {"tokens/s", "avg_ts"},
    {"b", "pl"},
    {"s_pp t/s", "speed_pp"},
    {"s_tg t/s", "speed_tg"},
    {"t_pp s", "t_pp"},
    {"t_tg s", "t_tg"},
    {"t s", "t"},
    {"s t/s", "speed"}};

bool holds_counts(std::string_view name) {
  constexpr std::string_view kCounts[] = {
      "pp", "tg", "pl", "threads", "build_number", "amb", "attn_max_batch", "main_gpu", "poll"};
  return name.starts_with("n_") || name.starts_with("fit_") || name.ends_with("_ns") ||
         name == "model_size" || name == "model_n_params" ||
         std::count(std::begin(kCounts), std::end(kCounts), name) > 0;
}

bool holds_speeds(std::string_view name) {
  return mentions_any(name, "t/s|_ts|t_s_|speed_");
}

bool holds_other_measurements(std::string_view name) {
  return name == "size" || name == "params" || name == "speedup" || name.starts_with("t_") ||
         mentions_any(name, "(ms)|_mean");
}

}  // namespace

std::string column_name(std::string_view heading) {
  std::string name = to_lower(trim(heading));
  name.erase(std::unique(name.begin(), name.end(),
                         [](char left, char right) { return left == ' ' && right == ' '; }),
             name.end());
  for (const auto& [short_name, full_name] : kColumnNames) {
    if (name == short_name) return std::string(full_name);
  }
  return name;
}

std::string_view cell_of(const BenchColumns& row, const std::string& name) {
  const auto column = row.find(name);
  return column == row.end() ? std::string_view() : trim(column->second);
}

Property setting_value(std::string_view name, std::string_view cell, DecimalMark mark) {
  cell = trim(cell);
  if (name == "build_commit") return std::string(cell);  // A hash may be all digits.
  if (equal_ignoring_case(cell, "true")) return int64_t{1};
  if (equal_ignoring_case(cell, "false")) return int64_t{0};
  if (const std::optional<int64_t> whole = parse_integer(cell)) return *whole;
  if (const std::optional<int64_t> count = read_count(cell)) {
    DecimalMarkSurvey as_count;
    as_count.add_count(cell);
    const bool is_grouped = *count >= 1000 && (as_count.is_empty() ? !mentions_any(cell, ".|,")
                                                                   : as_count.mark() == mark);
    if (holds_counts(name) || is_grouped) return *count;
    if (*count >= 1000) return std::string(cell);
  }
  std::string kept(cell);
  if (kept.find_first_not_of("0123456789,/") == std::string::npos) {
    std::replace(kept.begin(), kept.end(), ',', '.');
  }
  return kept;
}

void TableMarkSurvey::add(const BenchColumns& row) {
  for (const auto& [name, cell] : row) {
    if (holds_speeds(name)) {
      speeds_.add_measurement(cell);
    } else if (holds_counts(name)) {
      others_.add_count(cell);
    } else if (holds_other_measurements(name)) {
      others_.add_measurement(cell);
    }
  }
}

std::optional<TestLabel> TestLabel::read(std::string_view label) {
  std::string spaceless = to_lower(label);
  std::erase_if(spaceless,
                [](char letter) { return letter == ' ' || static_cast<uint8_t>(letter) >= 0x80; });
  std::string_view rest = spaceless;
  const auto take = [&](std::string_view prefix, int64_t& count) {
    if (!rest.starts_with(prefix)) return;
    const size_t end =
        std::min(rest.size(), rest.find_first_not_of("0123456789.,'", prefix.size()));
    const std::optional<int64_t> number =
        read_count(rest.substr(prefix.size(), end - prefix.size()));
    if (!number) return;
    count = *number;
    rest.remove_prefix(end);
  };
  TestLabel test;
  take("pp", test.prompt);
  take(test.prompt > 0 ? "+tg" : "tg", test.generated);
  take("@d", test.depth);
  take("@pp", test.depth);
  return rest.empty() && test.has_tokens() ? std::optional(test) : std::nullopt;
}

std::string TestLabel::name() const {
  if (generated == 0) return fmt::format("pp{}", prompt);
  return prompt == 0 ? fmt::format("tg{}", generated) : fmt::format("pp{}+tg{}", prompt, generated);
}

}  // namespace dyno
