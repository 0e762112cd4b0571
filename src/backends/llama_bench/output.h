#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/os/child_process.h"
#include "formats/llama_bench_json.h"
#include "formats/run_evidence.h"
#include "results/speed_test.h"

// Reads what one llama-bench process printed.
namespace dyno {

struct LlamaBenchOutput {
  std::string output;
  ProcessExit exit;
  std::vector<double> row_times;  // These say when each row arrived, by monotonic_seconds().
};

// Reads standard output to its end, and waits for the exit.
LlamaBenchOutput collect_output(ChildProcess& process, const Deadline& deadline);

// Throws unless exactly one row is for this test.
const LlamaBenchRow& only_row_for(const std::vector<LlamaBenchRow>& rows, const SpeedTest& test,
                                  const ChildProcess& process);

// Gives the time in which each row's test ran, from the moments at which llama-bench printed them.
// It gives nothing if a launcher held the rows back.
std::vector<TimeSpan> timed_spans_of(const std::vector<LlamaBenchRow>& rows,
                                     const LlamaBenchOutput& outcome);

// Reads the GPUs and the placement that a log mentions.
RunEvidence evidence_in(std::string_view log);

// Whether a failed process may have run out of GPU memory.
bool may_have_overflowed(const ChildProcess& process);

// Throws Unavailable, with what a program's `log` says of why the plug-in is not loaded.
[[noreturn]] void throw_plugin_missing(std::string_view program, std::string_view log);

// If the plug-in declines to load, llama.cpp runs without it. That speed must not be reported as
// the plug-in's, so this throws Unavailable unless a row's `columns` list the plug-in.
void require_plugin(const Properties& columns, const ChildProcess& process);

}  // namespace dyno
