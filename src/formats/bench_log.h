#pragma once

#include "formats/failure_signs.h"
#include "measure/result.h"

namespace dyno {

// The output of llama-bench, llama-batched-bench or ik_llama.cpp's sweep-bench, in any of their
// forms, with whatever lies around it.
struct BenchLog {
  std::vector<Result> rows{};
  std::optional<LogFailure> failure{};

  bool is_empty() const { return rows.empty() && !failure; }
  // The rows, and then a result for the failure if there is one.
  std::vector<Result> results() const;
};

// The file's name may give the model and the environment. It also tells a raw log, which is cut
// off if it lacks its last line, from a table that someone pasted. Throws for JSON that is too
// deep, or from a newer llm-dyno.
BenchLog read_bench_log(std::string_view bytes, std::string_view file_name = "");

// A log's results, with all that its file's name says. None if it is no benchmark's.
std::vector<Result> results_in_log(std::string_view bytes, const std::string& file_name);

// Stands for the tests of a run that did not finish.
Result failure_result(const LogFailure& failure);

}  // namespace dyno
