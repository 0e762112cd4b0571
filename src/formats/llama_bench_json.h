#pragma once

#include <string_view>
#include <vector>

#include "measure/result.h"

namespace dyno {

// One test, as llama-bench prints it with -o json or -o jsonl.
struct LlamaBenchRow {
  int64_t prompt_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t depth = 0;
  double tokens_per_second = 0;
  std::string device;
  bool on_local_cpu = true;
  Properties settings;  // Under llama-bench's own names.
};

// Every pair of braces with none inside it. A row nests no objects, and no string in it spans
// lines.
std::vector<std::string_view> flat_json_objects(std::string_view text);

// Goes by column names, which have changed over the years, and keeps every complete object, so
// log lines between them and an array that a crash cut short do no harm.
std::vector<LlamaBenchRow> parse_llama_bench_json(std::string_view text);

}  // namespace dyno
