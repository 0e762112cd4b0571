#include "formats/llama_bench_json.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "measure/result_json.h"

namespace dyno {
namespace {

constexpr std::string_view kNotSettings[] = {"cpu_info", "gpu_info",  "n_prompt",  "n_gen",
                                             "n_depth",  "test",      "test_time", "avg_ns",
                                             "avg_ts",   "stddev_ns", "stddev_ts"};
// Builds before November 2024, and ik_llama.cpp, have a flag for each backend.
constexpr const char* kDeviceFlags[] = {"cuda", "vulkan", "metal", "sycl", "opencl", "kompute"};
constexpr std::string_view kCpuBackends[] = {"CPU", "BLAS", "ZenDNN", "RPC", ""};

bool runs_on_local_cpu(const Properties& columns) {
  if (property_text(columns, "n_gpu_layers") == "0" && property_text(columns, "gpu_info").empty()) {
    return true;
  }
  // With no layer on it, a GPU still takes large batches, so its presence is enough.
  const std::string backends = property_text(columns, "backends");
  for (const std::string_view backend : split(backends, ',')) {
    const bool is_cpu = std::count(std::begin(kCpuBackends), std::end(kCpuBackends), backend) > 0;
    if (!is_cpu && !property_text(columns, "gpu_info").empty()) return false;
  }
  return std::none_of(std::begin(kDeviceFlags), std::end(kDeviceFlags),
                      [&](const char* flag) { return property_text(columns, flag) == "true"; });
}

void add_row(std::string_view text, std::vector<LlamaBenchRow>& rows) {
  const Json object = parse_json(text);
  if (!object.is_object() || !object.value("avg_ts", Json()).is_number()) return;
  Properties columns = properties_from_json(object);
  const auto count = [&](const char* key) {
    return parse_integer(property_text(columns, key)).value_or(0);
  };
  LlamaBenchRow& row = rows.emplace_back();
  row.prompt_tokens = count("n_prompt");
  row.generated_tokens = count("n_gen");
  row.depth = count("n_depth");
  // ik_llama.cpp's "tg32@pp8192" does not time its prompt.
  if (property_text(columns, "test").find("@pp") != std::string::npos) {
    std::swap(row.prompt_tokens, row.depth);
  }
  row.tokens_per_second = object.at("avg_ts").get<double>();
  row.on_local_cpu = runs_on_local_cpu(columns);
  row.device = trim(property_text(columns, row.on_local_cpu ? "cpu_info" : "gpu_info"));
  std::erase_if(columns, [](const auto& column) {
    return column.first.starts_with("model_") ||
           std::count(std::begin(kNotSettings), std::end(kNotSettings), column.first) > 0;
  });
  row.settings = std::move(columns);
}

}  // namespace

std::vector<std::string_view> flat_json_objects(std::string_view text) {
  std::vector<std::string_view> objects;
  size_t start = std::string_view::npos;
  bool in_string = false;
  for (size_t index = 0; index < text.size(); ++index) {
    const char letter = text[index];
    if (in_string) {
      if (letter == '\\') ++index;
      in_string = letter != '"' && letter != '\n';
    } else if (letter == '{') {
      start = index;
    } else if (start != std::string_view::npos) {
      in_string = letter == '"';
      if (letter != '}') continue;
      objects.push_back(text.substr(start, index + 1 - start));
      start = std::string_view::npos;
    }
  }
  return objects;
}

std::vector<LlamaBenchRow> parse_llama_bench_json(std::string_view text) {
  std::vector<LlamaBenchRow> rows;
  for (const std::string_view object : flat_json_objects(text)) add_row(object, rows);
  return rows;
}

}  // namespace dyno
