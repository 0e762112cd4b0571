#include "formats/bench_log.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "base/error.h"
#include "base/text.h"
#include "formats/bench_rows.h"
#include "formats/bench_tables.h"
#include "formats/log_name.h"
#include "formats/plain_text.h"
#include "formats/printed_json.h"
#include "formats/run_document.h"

namespace dyno {
namespace {

// Any real sign of failure outranks this.
constexpr int kWeakestRank = 1000;
// A footer or a line of settings is copied into every row, and no real one is nearly so long.
constexpr size_t kLongestFactBytes = 1024;
// llama.cpp prints lines that start with these before its first result.
constexpr std::string_view kBanners[] = {"ggml_cuda_init:", "ggml_vulkan:", "ggml_metal_",
                                         "load_backend:", "llama_model_loader:"};

LogFailure cut_off(std::string_view how) {
  return {"cut-off", fmt::format("the output is cut off: {}.", how), kWeakestRank};
}

// A program's line starts with a path, a function's name, or the very words of its failure.
bool reads_like_prose(std::string_view line) {
  line = trim(line);
  const std::string_view word = line.substr(0, line.find(' '));
  constexpr std::string_view kOpenings[] = {
      "main:",         "error:",     "Error:",       "✖",         "HW Exception", "GPU Hang",
      "Memory access", "Failed to",  "Segmentation", "terminate", "Aborted",      "cuda",
      "hip",           "RPC server", "Remote RPC"};
  return word.find_first_of("_/(") == std::string_view::npos &&
         std::none_of(std::begin(kOpenings), std::end(kOpenings),
                      [&](std::string_view opening) { return line.starts_with(opening); });
}

// The log of a sweep's cell on any backend but llama-bench holds a document of our own.
std::vector<Result> own_results_in(std::string_view text, std::string_view source) {
  std::vector<Result> results = results_in_run_document(text, source);
  for (Result& result : results) {
    result.id.clear();
    result.basis = Basis::kImported;
    if (result.status != Status::kOk) result.value.reset();
    if (result.status != Status::kOk || result.value) continue;
    result.status = Status::kError;
    result.reason = "its value cannot be read";
  }
  return results;
}

// The last line of llama-bench's Markdown, as in "build: 1a2b3c (7423)".
struct BuildFooter {
  std::string_view commit;
  int64_t number = 0;

  static std::optional<BuildFooter> read(std::string_view line) {
    const std::string_view commit = text_between(line, "build: ", " (");
    const auto number = parse_integer(text_between(text_after(line, "build: "), " (", ")"));
    if (!number || commit.empty() || commit.size() > kLongestFactBytes) return std::nullopt;
    return BuildFooter{commit, *number};
  }
};

DecimalMark decimal_mark_of_row(const BenchColumns& columns) {
  TableMarkSurvey survey;
  survey.add(columns);
  return survey.mark();
}

class LogReader {
 public:
  explicit LogReader(const ImportedFile& file) : text_(file.text), file_name_(file.name) {}

  BenchLog read() {
    const std::string_view source = file_name_.empty() ? "the output" : file_name_;
    if (is_json_too_deep(text_)) {
      throw Error("{} holds JSON nested beyond the limit of 64, which no benchmark writes.",
                  source);
    }
    if (std::vector<Result> own = own_results_in(text_, source); !own.empty()) {
      return {std::move(own)};
    }
    const std::vector<std::string_view> objects = flat_json_objects(text_);
    auto object = objects.begin();
    for (std::string_view rest = text_; !rest.empty();) {
      const std::string_view line = take_line(rest);
      if (line.empty()) continue;
      for (;
           object != objects.end() && object->data() + object->size() <= line.data() + line.size();
           ++object) {
        read_object(*object);
      }
      follows_table_ = read_line(line, rest);
    }
    judge_ending();
    return std::move(log_);
  }

 private:
  std::vector<Result> results_of(std::optional<BenchRow> row) {
    if (!row) return {};
    RunEvidence& evidence = context_.evidence;
    evidence.uses_workers = evidence.uses_workers || is_named_rpc_;
    evidence.build_number = build_number_;
    if (announced_.contains("n_gpu_layers") && !row->columns.contains("avg_ts")) {
      evidence.flags["n_gpu_layers"] = announced_.at("n_gpu_layers");
    }
    return results_of_row(std::move(*row), evidence);
  }

  // Adds a row's results, or a broken row if it has none. `text` is the row as it was printed.
  void add(std::vector<Result> results, std::string_view text) {
    keep_broken_row();
    if (results.empty()) {
      broken_row_ = unreadable_row("llama-bench", text);
      return;
    }
    for (Result& result : results) {
      if (result.model.empty()) result.model = context_.model();
      if (result.backend != "llama-bench") {
        result.settings.insert(announced_.begin(), announced_.end());
      }
      log_.rows.push_back(std::move(result));
    }
    sign_.reset();  // The run went on, so that was no failure.
    context_.note_result();
    has_used_announcement_ = true;
  }

  // A broken row that ends the output is part of the failure that broke it. Any other stands alone.
  void keep_broken_row() {
    if (!broken_row_) return;
    if (!log_.rows.empty()) broken_row_->model = log_.rows.back().model;
    log_.rows.push_back(std::move(*broken_row_));
    broken_row_.reset();
  }

  void read_object(std::string_view text) {
    if (!mentions_any(text, "avg_ts|speed_|/s")) return;
    const Json object = parse_printed_json(text);
    if (!object.is_object()) {
      if (mentions(text, "\"avg_ts\"")) add({}, text);
      return;
    }
    BenchRow row{{}, DecimalMark::kPoint, samples_in(member(object, "samples_ts"))};
    std::vector<std::string> names;
    for (const auto& [key, value] : object.items()) {
      const std::string& name = names.emplace_back(column_name(key));
      const bool is_speed = name == "avg_ts" || name.starts_with("speed_");
      if (!is_speed && (value.is_array() || value.is_null())) continue;
      row.columns[name] = as_cell(value);
    }
    if (!has_speed_columns(names)) return;
    if (mentions(text_in(object, "avg_ts"), ",")) row.mark = decimal_mark_of_row(row.columns);
    add(results_of(std::move(row)), text);
    if (first_object_ == nullptr) first_object_ = text.data();
    after_objects_ = text.data() + text.size();
  }

  void start_table(TableHeader header, std::string_view body) {
    if (awaits_footer_) keep_best(log_.failure, std::exchange(sign_, std::nullopt));
    if (sign_ && sign_->cause == kNotFound) sign_.reset();  // The program did start.
    context_.end_used_run();
    if (has_used_announcement_) announced_.clear();
    build_number_ = 0;
    mark_ = header.decimal_mark_in(body);
    awaits_footer_ = header.is_markdown() && header.has("test");
    header_ = std::move(header);
    first_of_table_ = log_.rows.size();
    log_.has_table = true;
    // The choice of devices depends on the build, which is named only after the rows.
    while (awaits_footer_ && !body.empty()) {
      const std::string_view line = take_line(body);
      const std::optional<BuildFooter> footer = BuildFooter::read(line);
      if (footer) build_number_ = footer->number;
      if (footer || TableHeader::read(line, has_speed_columns)) break;
    }
  }

  // Reads any line, and says whether it is part of a table.
  bool read_line(std::string_view line, std::string_view rest) {
    if (is_sql_insert(line)) {
      std::optional<BenchRow> row;
      if (auto columns = read_sql_insert(line)) row = {std::move(*columns), DecimalMark::kPoint};
      add(results_of(std::move(row)), line);
      return true;
    }
    if (std::optional<TableHeader> header = TableHeader::read(line, has_speed_columns)) {
      start_table(std::move(*header), rest);
      return true;
    }
    if (is_table_rule(line) || trim(line).empty()) return follows_table_;
    const bool is_in_table = header_ && header_->resembles_row(line);
    if (std::vector<Result> results = results_of(read_row(line, is_in_table)); !results.empty()) {
      if (!header_ && !std::exchange(awaits_footer_, true)) first_of_table_ = log_.rows.size();
      add(std::move(results), line);
      return true;
    }
    const bool is_above_rule =
        mentions(line, "|") && is_table_rule(rest.substr(0, rest.find('\n')));
    if (is_above_rule || (header_ && heads_a_table(line))) {
      header_.reset();  // Another kind of table starts.
      return false;
    }
    const bool is_broken = header_ && is_in_table && header_->is_meant_as_row(line, follows_table_);
    if (is_broken) add({}, line);
    read_remark(line);  // A crash may print its message on the line of a row.
    return is_broken;
  }

  std::optional<BenchRow> read_row(std::string_view line, bool is_in_table) const {
    if (header_ && is_in_table) {
      if (auto columns = header_->read_row(line)) return BenchRow{std::move(*columns), mark_};
    }
    std::optional<BenchColumns> columns =
        mentions(line, "|") ? read_headerless_row(line) : std::nullopt;
    if (!columns) return std::nullopt;
    const DecimalMark mark = decimal_mark_of_row(*columns);
    return BenchRow{std::move(*columns), mark};
  }

  void read_remark(std::string_view line) {
    if (const auto footer = awaits_footer_ ? BuildFooter::read(line) : std::nullopt) {
      for (Result& row : std::span(log_.rows).subspan(first_of_table_)) {
        row.settings.insert({{setting_key::kBuildCommit.name, std::string(footer->commit)},
                             {"build_number", footer->number}});
      }
      awaits_footer_ = has_banner_ = false;
      sign_.reset();
      context_.end_run();
      return header_.reset();
    }
    for (const std::string_view banner : kBanners) {
      has_banner_ = has_banner_ || line.starts_with(banner);
    }
    // The prose around a pasted table may describe other failures in the same words.
    if (is_log_ || has_banner_ || !reads_like_prose(line)) keep_best(sign_, failure_sign_in(line));
    if (has_banner_ && sign_ && sign_->cause == kNotFound) sign_.reset();
    context_.read_line(line);
    read_announced_settings(line);
  }

  // batched-bench and sweep-bench print their settings on a line above the table.
  void read_announced_settings(std::string_view line) {
    const size_t start = line.find(": n_kv_max = ");
    if (start == std::string_view::npos || line.size() > kLongestFactBytes) return;
    announced_.clear();
    for (const std::string_view pair : split(line.substr(start + 1), ',')) {
      const size_t equals = pair.find('=');
      if (equals == std::string_view::npos) continue;
      const std::string name = column_name(pair.substr(0, equals));
      announced_[name] = setting_value(name, pair.substr(equals + 1));
    }
    has_used_announcement_ = false;
  }

  void judge_json_ending() {
    const std::string_view all = text_;
    const std::string_view after =
        all.substr(after_objects_ == nullptr ? 0 : after_objects_ - all.data());
    const size_t opening = after.rfind('{');
    if (opening != std::string_view::npos && after.find('}', opening) == std::string_view::npos &&
        (after.find("\"build_commit\"", opening) != std::string_view::npos ||
         (after_objects_ != nullptr && trim(after.substr(opening + 1)).starts_with('"')))) {
      keep_best(log_.failure, cut_off("its last row is not whole"));
    }
    if (first_object_ != nullptr &&
        trim(all.substr(0, first_object_ - all.data())).ends_with('[') &&
        !trim(after).starts_with(']') && after.find("\n]") == std::string_view::npos) {
      keep_best(log_.failure, cut_off("its JSON array is never closed"));
    }
  }

  void judge_ending() {
    if (broken_row_) {
      keep_best(log_.failure, LogFailure{"cut-off", broken_row_->reason, kWeakestRank - 1});
    }
    const bool misses_program =
        sign_ && sign_->cause == kNotFound && mentions(sign_->reason, "-bench");
    const bool is_raw = is_log_ && (has_banner_ || misses_program || parse_log_name(file_name_));
    // Words of failure mean nothing in a text that is no benchmark's, or after a table's footer.
    const bool is_under_way = has_banner_ || header_ || awaits_footer_ ||
                              (!log_.has_table && (is_raw || !log_.rows.empty()));
    // A shell's complaint after a pasted table is about the next command.
    const bool is_stray = sign_ && sign_->cause == kNotFound && !log_.rows.empty() && !is_raw;
    if (is_under_way && !is_stray) keep_best(log_.failure, sign_);
    if (log_.rows.empty() && (is_raw || log_.has_table)) {
      keep_best(log_.failure, LogFailure{"cut-off", kEndsBeforeFirstResult, kWeakestRank});
    }
    if (is_raw && awaits_footer_) {
      keep_best(log_.failure, cut_off("its closing 'build:' line is missing"));
    }
    judge_json_ending();
  }

  std::string_view text_;
  std::string_view file_name_;
  bool is_log_ = to_lower(file_name_).ends_with(".log");
  bool is_named_rpc_ = parse_log_name(file_name_).value_or(LogName{}).uses_rpc;
  BenchLog log_;

  std::optional<TableHeader> header_;
  DecimalMark mark_ = DecimalMark::kUnknown;
  size_t first_of_table_ = 0;
  int64_t build_number_ = 0;
  bool follows_table_ = false;
  bool awaits_footer_ = false;
  bool has_banner_ = false;         // A footer resets this.
  std::optional<LogFailure> sign_;  // This is the best sign of failure since the last row.
  std::optional<Result> broken_row_;
  const char* first_object_ = nullptr;
  const char* after_objects_ = nullptr;

  LogContext context_;
  Properties announced_;
  bool has_used_announcement_ = false;
};

}  // namespace

std::vector<Result> BenchLog::results() const {
  std::vector<Result> all = rows;
  if (!failure) return all;
  all.push_back({.kind = ResultKind::kBench,
                 .backend = "llama-bench",
                 .label = "llama-bench",
                 .model = rows.empty() ? "" : rows.back().model,
                 .test = FixedTest::kRun,
                 .basis = Basis::kImported,
                 .status = failure->cause == "timeout" ? Status::kTimeout : Status::kError,
                 .reason = failure->reason,
                 .metrics = {{metric_key::kCause.name, failure->cause}}});
  return all;
}

BenchLog read_bench_log(const ImportedFile& file) {
  return LogReader(file).read();
}

BenchLog read_bench_log(std::string_view bytes, std::string_view file_name) {
  return read_bench_log(ImportedFile{plain_text(bytes), std::string(file_name)});
}

}  // namespace dyno
