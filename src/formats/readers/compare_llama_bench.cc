// Reads the table of llama.cpp's compare-llama-bench.py, which has a speed column for each build.
#include <algorithm>

#include "base/text.h"
#include "formats/bench_rows.h"
#include "formats/bench_tables.h"
#include "formats/import_formats.h"
#include "formats/plain_text.h"

namespace dyno {
namespace {

constexpr std::string_view kBuildHeading = "t/s ";

// This maps the script's headings to llama-bench's names for the same columns.
constexpr std::pair<std::string_view, std::string_view> kComparedColumns[] = {
    {"cpu", "cpu_info"},
    {"gpu", "gpu_info"},
    {"gpu layers", "n_gpu_layers"},
    {"tensor overrides", "tensor_buft_overrides"},
    {"file", "model_filename"},
    {"model size [gib]", "size"},
    {"num. of par.", "params"},
    {"batch size", "n_batch"},
    {"microbatch size", "n_ubatch"},
    {"cpu mask", "cpu_mask"},
    {"cpu strict", "cpu_strict"},
    {"k type", "kv_type"},
    {"v type", "type_v"},
    {"load mode", "load_mode"},
    {"use mmap", "use_mmap"},
    {"split mode", "split_mode"},
    {"main gpu", "main_gpu"},
    {"tensor split", "tensor_split"},
    {"flashattention", "flash_attn"}};

// People write "t/s (main)" in tables of their own. llama-benchy's parentheses name no build.
bool is_build_column(const std::string& name) {
  return name.starts_with(kBuildHeading) && name != "t/s (total)" && name != "t/s (req)";
}

std::string_view build_of_heading(std::string_view heading) {
  const std::string_view build = trim(trim(heading).substr(kBuildHeading.size()));
  return build.starts_with('(') && build.ends_with(')') ? build.substr(1, build.size() - 2) : build;
}

bool is_comparison_table(const std::vector<std::string>& names) {
  return std::count_if(names.begin(), names.end(), is_build_column) > 1 &&
         std::count(names.begin(), names.end(), "test") > 0 && !has_speed_columns(names);
}

// The script writes equal GPUs as "2x NAME". Listing them again lets -sm and -ts choose among them.
std::string as_gpu_info(std::string_view cell) {
  const auto count =
      static_cast<size_t>(parse_integer(cell.substr(0, cell.find("x "))).value_or(0));
  if (count == 0 || count > kMaxListedGpus || !mentions(cell, "x ")) return std::string(cell);
  return join(std::vector(count, std::string(excerpt_of(text_after(cell, "x ")))), ", ");
}

// Returns the columns that both builds share, as llama-bench names and spells them.
BenchColumns shared_columns(const BenchColumns& row) {
  BenchColumns shared;
  for (const auto& [name, cell] : row) {
    if (is_build_column(name) || name == "speedup") continue;
    std::string_view known = name;
    for (const auto& [heading, column] : kComparedColumns) {
      if (name == heading) known = column;
    }
    shared[std::string(known)] = cell == "Yes" ? "1" : (cell == "No" ? "0" : cell);
  }
  if (shared.contains("gpu_info")) {
    shared["gpu_info"] = as_gpu_info(shared["gpu_info"]);
  } else if (!shared.contains("backends") && cell_of(shared, "n_gpu_layers") != "0") {
    // The script names the CPU of GPU runs too, so that column alone does not say where a row ran.
    if (auto cpu = shared.extract("cpu_info")) shared["cpu"] = cpu.mapped();
  }
  return shared;
}

void read_comparison_row(const BenchTable& table, std::string_view line,
                         std::vector<Result>& results) {
  const BenchColumns row = table.header.read_row(line).value_or(BenchColumns{});
  if (!TestLabel::read(cell_of(row, "test"))) {
    return results.push_back(unreadable_row("llama-bench", line));
  }
  BenchColumns columns = shared_columns(row);
  const std::vector<std::string>& names = table.header.names();
  for (size_t index = 0; index < names.size(); ++index) {
    if (!is_build_column(names[index])) continue;
    columns["avg_ts"] = row.at(names[index]);
    for (Result& result : results_of_row({columns, table.mark}, {})) {
      result.label = build_of_heading(table.header.headings()[index]);
      results.push_back(std::move(result));
    }
  }
}

}  // namespace

std::vector<Result> read_compare_llama_bench(const ImportedFile& file) {
  std::vector<Result> results;
  for (const BenchTable& table : tables_in(file.text, is_comparison_table)) {
    for (const std::string_view line : table.lines) read_comparison_row(table, line, results);
  }
  return results;
}

}  // namespace dyno
