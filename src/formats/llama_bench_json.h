#pragma once

#include <string_view>
#include <vector>

#include "formats/row_placement.h"

namespace dyno {

// One test, as llama-bench prints it with -o json or -o jsonl.
struct LlamaBenchRow {
  int64_t prompt_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t depth = 0;
  double tokens_per_second = 0;
  std::string device;
  bool on_local_cpu = true;
  RowPlacement placement;
  Properties settings;  // These keep llama-bench's own names.
};

// Reads every complete object by its column names, which differ between versions. Log lines between
// the objects, and an array that a crash cut short, do no harm.
std::vector<LlamaBenchRow> parse_llama_bench_json(std::string_view text,
                                                  const RunEvidence& evidence = {});

}  // namespace dyno
