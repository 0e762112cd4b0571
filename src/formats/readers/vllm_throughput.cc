// Reads what `vllm bench throughput` prints or saves, and what `vllm bench serve` saves.
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "formats/bench_rows.h"
#include "formats/import_formats.h"
#include "formats/plain_text.h"
#include "formats/printed_json.h"

namespace dyno {
namespace {

// These rates are sums over many requests. The first counts prompts too, so it is not a decode
// speed.
constexpr const char* kPromptAndOutput = "prompt+output";
constexpr const char* kOutputOnly = "output";

Result vllm_throughput(const char* counted_tokens, std::string_view cell) {
  Result result = imported_speed("vllm");
  result.test = FixedTest::kThroughput;
  result.settings.set(setting_key::kVariant, counted_tokens);
  set_speed(cell, DecimalMark::kPoint, result);
  return result;
}

void read_vllm_report(const Json& report, std::vector<Result>& results) {
  constexpr std::pair<const char*, const char*> kRates[] = {
      {"tokens_per_second", kPromptAndOutput},
      {"total_token_throughput", kPromptAndOutput},
      {"output_throughput", kOutputOnly}};
  constexpr std::pair<const char*, Key<double>> kFacts[] = {
      {"num_requests", {"requests"}},
      {"completed", {"requests"}},
      {"total_num_tokens", {"tokens"}},
      {"elapsed_time", {"seconds"}},
      {"duration", {"seconds"}},
      {"requests_per_second", {"requests_per_second"}},
      {"request_throughput", {"requests_per_second"}},
      {"median_ttft_ms", {"ttft_ms"}}};
  if (!report.contains("total_num_tokens") && !report.contains("total_output_tokens")) return;
  for (const auto& [key, counted_tokens] : kRates) {
    if (!report.contains(key)) continue;
    Result& result = results.emplace_back(vllm_throughput(counted_tokens, as_cell(report.at(key))));
    result.model = text_in(report, "model_id");
    if (const auto parallel = read_count(as_cell(member(report, "max_concurrency")));
        parallel > 1) {
      result.settings.set(setting_key::kParallel, parallel.value_or(1));
    }
    for (const auto& [theirs, ours] : kFacts) {
      if (const auto fact = number_in(report, theirs)) result.metrics.set(ours, *fact);
    }
  }
}

// Reads "Throughput: 2.84 requests/s, 2054.44 total tokens/s, 1010.20 output tokens/s". Old
// versions print only the total, and call it "tokens/s".
void read_vllm_line(std::string_view line, std::vector<Result>& results) {
  std::string_view rest = text_after(line, "requests/s,");
  for (; mentions(rest, "tokens/s"); rest = text_after(rest, "tokens/s,")) {
    const std::string_view rate = rest.substr(0, rest.find("tokens/s"));
    results.push_back(
        vllm_throughput(mentions(rate, "output") ? kOutputOnly : kPromptAndOutput, rate));
  }
}

}  // namespace

std::vector<Result> read_vllm_throughput(const ImportedFile& file) {
  std::vector<Result> results;
  if (mentions_any(file.text, "\"total_num_tokens\"|\"total_output_tokens\"")) {
    for (const std::string_view text : json_documents(file.text)) {
      read_vllm_report(parse_printed_json(text), results);
    }
  }
  if (!results.empty() || !mentions(file.text, "requests/s,")) return results;
  for (std::string_view rest = file.text; !rest.empty();) {
    read_vllm_line(text_after(take_line(rest), "Throughput: "), results);
  }
  return results;
}

}  // namespace dyno
