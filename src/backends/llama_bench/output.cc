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

void require_plugin(const Properties& columns, const ChildProcess& process) {
  if (property_text(columns, "backends").find("dyno") != std::string::npos) return;
  for (const std::string_view line : split(process.error_output(), '\n')) {
    if (line.find("plug-in") != line.npos || line.find("libggml-dyno") != line.npos) {
      throw Unavailable("{}", line);
    }
  }
  throw Unavailable(
      "this llama-bench did not try to load the plug-in. It needs llama.cpp itself, with shared "
      "libraries, and a launcher that passes on the environment.");
}

}  // namespace dyno
