#include "backends/llama_bench/output.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "formats/failure_signs.h"
#include "formats/plain_text.h"

namespace dyno {
namespace {

constexpr size_t kOutputLimitBytes = 256 * kMebibyte;

}  // namespace

LlamaBenchOutput collect_output(ChildProcess& process, const Deadline& deadline) {
  LlamaBenchOutput outcome;
  while (const auto line = process.read_line(deadline)) {
    if (line->find("\"avg_ts\"") != std::string::npos) {
      outcome.row_times.push_back(monotonic_seconds());
    }
    outcome.output.append(*line).push_back('\n');
    if (outcome.output.size() > kOutputLimitBytes) {
      throw Error("{}", process.explain("printed more than the limit of 256 MiB"));
    }
  }
  outcome.exit = process.wait(deadline);
  return outcome;
}

const LlamaBenchRow& only_row_for(const std::vector<LlamaBenchRow>& rows, const SpeedTest& test,
                                  const ChildProcess& process) {
  const auto matches = [&](const LlamaBenchRow& row) {
    return row.depth == test.depth && row.prompt_tokens == (test.is_prefill() ? test.tokens : 0) &&
           row.generated_tokens == (test.is_prefill() ? 0 : test.tokens);
  };
  const auto count = std::count_if(rows.begin(), rows.end(), matches);
  if (count == 0) throw Error("{}", process.explain("printed no result for " + test.name()));
  if (count > 1) {
    throw Error(
        "printed {} results for {}. Give each flag one value, and use one --backend for "
        "each setting.",
        count, test.name());
  }
  return *std::find_if(rows.begin(), rows.end(), matches);
}

std::vector<TimeSpan> timed_spans_of(const std::vector<LlamaBenchRow>& rows,
                                     const LlamaBenchOutput& outcome) {
  if (rows.size() != outcome.row_times.size()) return {};
  std::vector<TimeSpan> spans;
  for (size_t index = 0; index < rows.size(); ++index) {
    const LlamaBenchRow& row = rows[index];
    const double seconds =
        static_cast<double>(row.prompt_tokens + row.generated_tokens) / row.tokens_per_second;
    const double end = outcome.row_times[index];
    if (!spans.empty() && end - seconds < spans.back().end) return {};
    spans.push_back({end - seconds, end});
  }
  return spans;
}

RunEvidence evidence_in(std::string_view log) {
  LogContext context;
  while (!log.empty()) context.read_line(take_line(log));
  return context.evidence;
}

// Without -v, llama-bench says only that it failed to load, and not that memory ran out.
bool may_have_overflowed(const ChildProcess& process) {
  const std::optional<LogFailure> failure = failure_in(process.error_output());
  return failure && (failure->cause == "load-failure" || failure->cause == "out-of-memory");
}

void throw_plugin_missing(std::string_view program, std::string_view log) {
  for (const std::string_view line : split(log, '\n')) {
    if (line.find("plug-in") != line.npos || line.find("libggml-dyno") != line.npos) {
      throw Unavailable("{}", line);
    }
  }
  throw Unavailable(
      "this {} did not try to load the plug-in. It needs llama.cpp itself, with shared "
      "libraries, and a launcher that passes on the environment.",
      program);
}

void require_plugin(const Properties& columns, const ChildProcess& process) {
  if (property_text(columns, "backends").find("dyno") == std::string::npos) {
    throw_plugin_missing("llama-bench", process.error_output());
  }
}

}  // namespace dyno
