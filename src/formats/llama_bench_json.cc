#include "formats/llama_bench_json.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "formats/printed_json.h"
#include "results/result_json.h"

#include <algorithm>

namespace dyno {
namespace {

constexpr std::string_view kNotSettings[] = {"cpu_info", "gpu_info",  "n_prompt",  "n_gen",
                                             "n_depth",  "test",      "test_time", "avg_ns",
                                             "avg_ts",   "stddev_ns", "stddev_ts"};
void add_row(std::string_view text, const RunEvidence& evidence, std::vector<LlamaBenchRow>& rows) {
  const Json object = parse_printed_json(text);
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
  row.placement = place_row(columns, evidence);
  // llama-bench lists our plug-in after the CPU.
  row.device = row.placement.device.substr(0, row.placement.device.find(", llm-dyno"));
  row.on_local_cpu = row.placement.cpu_share == CpuShare::kAll;
  std::erase_if(columns, [](const auto& column) {
    return column.first.starts_with("model_") ||
           std::count(std::begin(kNotSettings), std::end(kNotSettings), column.first) > 0;
  });
  row.settings = std::move(columns);
}

}  // namespace

std::vector<LlamaBenchRow> parse_llama_bench_json(std::string_view text,
                                                  const RunEvidence& evidence) {
  std::vector<LlamaBenchRow> rows;
  for (const std::string_view object : flat_json_objects(text)) add_row(object, evidence, rows);
  return rows;
}

}  // namespace dyno
