// Reads the output of llama-bench, batched-bench and sweep-bench, and adds what the name of a
// sweep's log says.
#include <fmt/format.h>

#include <algorithm>

#include "formats/bench_log.h"
#include "formats/log_name.h"
#include "formats/plain_text.h"

namespace dyno {
namespace {

// Servers and chat programs print the same banners as a benchmark does, and never a table.
bool is_log_of_another_program(std::string_view text) {
  return mentions_any(text,
                      "srv  |slot |server is listening|HTTP server|sampler chain|sampling order|"
                      "generate: n_ctx|perplexity: |compute_imatrix|source=server.go");
}

void note_rpc(const std::optional<LogName>& name, bool is_tunnel, Result& result) {
  const bool is_named_rpc = name && name->uses_rpc;
  if (!is_named_rpc && !mentions(property_text(result.settings, "backends"), "RPC")) return;
  if (const std::string why = why_rpc_did_no_work(result, 1); !why.empty()) {
    result.warnings.push_back(
        {WarningCode::kRpcUnused, fmt::format("a row is no RPC result, since {}.", why)});
  } else if (is_named_rpc) {
    result.settings.set(setting_key::kLink, is_tunnel ? "tunnel" : "direct");
  }
}

}  // namespace

std::vector<Result> read_llama_bench(const ImportedFile& file) {
  const BenchLog log = read_bench_log(file);
  if (log.rows.empty() && !log.has_table && is_log_of_another_program(file.text)) return {};
  std::vector<Result> results = log.results();
  // A file with several models is not named for one.
  const bool has_one_model = std::all_of(results.begin(), results.end(), [&](const Result& result) {
    return result.model == results.front().model;
  });
  const std::optional<LogName> name = has_one_model ? parse_log_name(file.name) : std::nullopt;
  // A sweep notes a tunnel in its log. Any other RPC run is taken to have had a direct link.
  const bool is_tunnel = mentions(file.text, "# link: tunnel");
  for (Result& result : results) {
    const std::string own_model = result.model;
    if (name) name->apply(result);
    if (result.metrics.contains("model_n_params")) {
      result.model = own_model;  // The row named its model file, which beats the log's name.
    }
    note_rpc(name, is_tunnel, result);
  }
  return results;
}

}  // namespace dyno
