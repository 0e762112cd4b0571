#include "formats/bench_rows.h"

#include <fmt/core.h>

#include <algorithm>

#include "base/text.h"

namespace dyno {
namespace {

constexpr std::string_view kDigits = "0123456789";

// From Markdown's short headings, and batched-bench's.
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

// They follow from the others, or describe the model.
constexpr const char* kUnkeptColumns[] = {"",     "avg_ns", "stddev_ns", "t_pp",
                                          "t_tg", "t",      "speed",     "n_kv"};
constexpr const char* kFactColumns[] = {"model_type", "model_size", "model_n_params",
                                        "size",       "params",     "test_time"};

// "7 285,68" is one number.
std::string without_group_spaces(std::string text) {
  const size_t gap = text.find_first_not_of(kDigits);
  if (gap == 0 || gap > 3 || text[gap] != ' ') return text;
  const size_t group = text.find_first_not_of(' ', gap);
  if (group != std::string::npos &&
      std::min(text.size(), text.find_first_not_of(kDigits, group)) - group == 3) {
    text.erase(gap, group - gap);
  }
  return text;
}

// With a decimal point or a decimal comma. Where it has both, the first groups thousands.
std::optional<double> spelled_number(std::string_view text) {
  std::string digits = without_group_spaces(std::string(trim(text)));
  const size_t last_mark = digits.find_last_of(".,");
  if (last_mark != std::string::npos) std::erase(digits, digits[last_mark] == '.' ? ',' : '.');
  std::replace(digits.begin(), digits.end(), ',', '.');
  std::string_view rest = digits;
  const std::optional<double> number = take_number(rest);
  return rest.empty() ? number : std::nullopt;
}

// A spreadsheet may give 1024 as "1,024" or "1024.0".
std::optional<int64_t> spelled_count(std::string text) {
  text = without_group_spaces(text);
  if (const size_t mark = text.find_last_of(".,"); mark != std::string::npos) {
    if (text.size() - mark == 4) {
      std::erase(text, char{text[mark]});
    } else if (text.find_first_not_of('0', mark + 1) == std::string::npos) {
      text.resize(mark);
    }
  }
  const std::optional<int64_t> count = parse_integer(text);
  return count >= 0 ? count : std::nullopt;
}

struct TestLabel {
  std::optional<int64_t> prompt = 0;
  std::optional<int64_t> generated = 0;
  std::optional<int64_t> depth = 0;

  bool is_sound() const { return prompt && generated && depth && (*prompt > 0 || *generated > 0); }

  std::string name() const {
    const std::string prefill = prompt > 0 ? fmt::format("pp{}", prompt.value_or(0)) : "";
    return generated > 0
               ? fmt::format("{}{}tg{}", prefill, prefill.empty() ? "" : "+", generated.value_or(0))
               : prefill;
  }
};

// "pp 512", "pp4096+tg128", "tg32 @ d4096", or ik_llama.cpp's "tg64@pp512".
TestLabel read_test_label(std::string_view label) {
  std::string spaceless = to_lower(label);
  std::erase_if(spaceless,
                [](char letter) { return letter == ' ' || static_cast<uint8_t>(letter) >= 0x80; });
  std::string_view rest = spaceless;
  TestLabel test;
  const auto take = [&](std::string_view prefix, std::optional<int64_t>& count) {
    if (!rest.starts_with(prefix)) return;
    const size_t end = std::min(rest.size(), rest.find_first_not_of(kDigits, prefix.size()));
    count = parse_integer(rest.substr(prefix.size(), end - prefix.size()));
    rest.remove_prefix(end);
  };
  take("pp", test.prompt);
  take(test.prompt > 0 ? "+tg" : "tg", test.generated);
  take("@d", test.depth);
  take("@pp", test.depth);
  return rest.empty() ? test : TestLabel{};
}

class RowReader {
 public:
  explicit RowReader(BenchColumns columns) : columns_(std::move(columns)) {}

  std::vector<Result> read_llama_bench(const std::vector<double>& samples) {
    const TestLabel counted{count("n_prompt"), count("n_gen"), count("n_depth")};
    const std::string label = take("test");
    // The mean, then whatever "±" has become on its way here, then the deviation.
    const std::string cell = without_group_spaces(take("avg_ts"));
    const size_t mean_end = std::min(cell.size(), cell.find_first_not_of("0123456789.,eE"));
    const bool has_exponent = mean_end > 0 && to_lower(cell.substr(mean_end - 1, 1)) == "e";
    const size_t rest = has_exponent ? std::string::npos : cell.find_first_of(kDigits, mean_end);
    const std::string deviation = take("stddev_ts");
    if (rest != std::string::npos && trim(cell.substr(mean_end, rest - mean_end)).empty()) {
      return {};
    }
    Result result = finish("llama-bench");
    if (!set_speed(label.empty() ? counted : read_test_label(label),
                   has_exponent ? cell : cell.substr(0, mean_end), result)) {
      return {};
    }
    if (const auto spread =
            spelled_number(rest == std::string::npos ? deviation : cell.substr(rest))) {
      result.metrics["stddev"] = *spread;
    }
    if (std::all_of(samples.begin(), samples.end(), [](double sample) { return sample > 0; })) {
      result.samples = samples;
    }
    result.summarize();
    return {result};
  }

  // batched-bench generates after its prompts. sweep-bench runs both tests at a depth.
  std::vector<Result> read_both_phases() {
    const bool is_batched = columns_.contains("pl");
    const auto prompt = count("pp");
    const auto generated = count("tg");
    const auto sequences = count("pl");
    const auto depth = count("n_kv");
    const std::string prompt_speed = take("speed_pp");
    const std::string generation_speed = take("speed_tg");
    Result common = finish(is_batched ? "llama-batched-bench" : "sweep-bench");
    if (sequences > 1) common.settings["parallel"] = sequences.value_or(1);
    std::vector<Result> results;
    for (const auto& [test, speed] :
         {std::pair{TestLabel{prompt, 0, is_batched ? 0 : depth}, prompt_speed},
          {TestLabel{0, generated, is_batched ? prompt : depth}, generation_speed}}) {
      if (test.prompt == 0 && test.generated == 0) continue;
      if (!sequences || !set_speed(test, speed, results.emplace_back(common))) return {};
    }
    return results;
  }

 private:
  std::string take(const char* name) {
    auto column = columns_.extract(name);
    return column ? std::string(trim(column.mapped())) : "";
  }

  std::optional<int64_t> count(const char* name) {
    return columns_.contains(name) ? spelled_count(take(name)) : 0;
  }

  static bool set_speed(const TestLabel& test, const std::string& speed, Result& result) {
    result.test = test.name();
    result.depth = test.depth.value_or(0);
    result.value = spelled_number(speed);
    return test.is_sound() && result.value > 0;
  }

  // Every column that is left is a setting.
  Result finish(const char* backend) {
    Result result{.kind = "bench",
                  .backend = backend,
                  .label = backend,
                  .basis = "imported",
                  .unit = "tok/s"};
    const std::string cpu = take("cpu_info");
    const std::string gpu = take("gpu_info");
    const auto layers = columns_.find("n_gpu_layers");
    result.device = gpu.empty() || (layers != columns_.end() && layers->second == "0") ? cpu : gpu;
    const std::string file = take("model_filename");
    for (const char* name : kFactColumns) {
      if (const std::string text = take(name); !text.empty()) {
        result.metrics[name] = setting_value(text);
      }
    }
    result.model = file.empty() ? property_text(result.metrics, "model_type")
                                : model_name_of_file(file.substr(file.find_last_of("/\\") + 1));
    for (const char* name : kUnkeptColumns) take(name);
    for (const auto& [name, text] : columns_) {
      if (!trim(text).empty()) {
        result.settings[name] =
            name == "build_commit" ? std::string(trim(text)) : setting_value(text);
      }
    }
    return result;
  }

  BenchColumns columns_;
};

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

bool has_speed_columns(const std::vector<std::string>& names) {
  const auto has = [&](const char* name) {
    return std::find(names.begin(), names.end(), name) != names.end();
  };
  return (has("avg_ts") && (has("test") || has("n_prompt") || has("n_gen"))) ||
         (has("speed_pp") && has("pp")) || (has("speed_tg") && has("tg"));
}

std::vector<Result> results_of_row(BenchColumns columns, const std::vector<double>& samples) {
  const bool is_llama_bench = columns.contains("avg_ts");
  RowReader reader(std::move(columns));
  return is_llama_bench ? reader.read_llama_bench(samples) : reader.read_both_phases();
}

Property setting_value(std::string_view text) {
  text = trim(text);
  if (equal_ignoring_case(text, "true")) return int64_t{1};
  if (equal_ignoring_case(text, "false")) return int64_t{0};
  if (const std::optional<int64_t> whole = parse_integer(text)) return *whole;
  std::string kept(text);
  if (kept.find_first_not_of("0123456789,/") == std::string::npos) {
    std::replace(kept.begin(), kept.end(), ',', '.');
  }
  return kept;
}

}  // namespace dyno
