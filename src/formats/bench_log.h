#pragma once

#include "formats/failure_signs.h"
#include "formats/import_formats.h"

namespace dyno {

// This is the reason given for a log that has a banner or a header, no result and no error.
inline constexpr const char* kEndsBeforeFirstResult =
    "the output is cut off: it ends before its first result.";

// The output of llama-bench, llama-batched-bench or ik_llama.cpp's sweep-bench, in any of their
// forms, with whatever lies around it.
struct BenchLog {
  std::vector<Result> rows{};  // A row that cannot be read is an error result.
  std::optional<LogFailure> failure{};
  bool has_table = false;

  // Gives the rows, and then a result for the failure if there is one.
  std::vector<Result> results() const;
};

// The file's name tells a raw log, which is cut off if it lacks its last line, from a table that
// someone pasted. Throws for an ambiguous number, and for JSON that is too deep or from a newer
// llm-dyno.
BenchLog read_bench_log(const ImportedFile& file);
BenchLog read_bench_log(std::string_view bytes, std::string_view file_name = "");

}  // namespace dyno
