#include "formats/bench_log.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "base/error.h"
#include "base/json.h"
#include "base/text.h"
#include "formats/bench_tables.h"
#include "formats/llama_bench_json.h"
#include "formats/log_name.h"
#include "measure/result_json.h"

namespace dyno {
namespace {

constexpr int kWeakestRank = 1000;
// A header or a fact is repeated in every row, and no true one is nearly so long.
constexpr size_t kLongestHeaderBytes = 4096;
constexpr size_t kLongestFactBytes = 1024;
constexpr std::string_view kBanners[] = {"ggml_cuda_init:", "ggml_vulkan:", "ggml_metal_",
                                         "load_backend:", "llama_model_loader:"};

LogFailure cut_off(std::string_view how) {
  return {"cut-off", fmt::format("the output is cut off: {}.", how), kWeakestRank};
}

std::string without_colours(std::string_view text) {
  std::string plain;
  plain.reserve(text.size());
  for (size_t escape = 0; (escape = text.find("\x1b[")) != std::string_view::npos;) {
    plain += text.substr(0, escape);
    const size_t last = text.find_first_not_of("0123456789;:?", escape + 2);
    text.remove_prefix(last == std::string_view::npos ? text.size() : last + 1);
  }
  return plain.append(text);
}

// Web pages and chats pad a table with spaces that do not break.
std::string with_plain_spaces(std::string text) {
  for (const std::string_view space : {"\u00a0", "\u2007", "\u202f"}) {
    for (size_t place = 0; (place = text.find(space, place)) != std::string::npos;) {
      text.replace(place, space.size(), space.size(), ' ');
    }
  }
  return text;
}

// What stands between two marks; empty if either is missing.
std::string_view between(std::string_view line, std::string_view opening,
                         std::string_view closing) {
  const size_t start = line.find(opening);
  if (start == std::string_view::npos) return {};
  line.remove_prefix(start + opening.size());
  const size_t end = line.find(closing);
  return end == std::string_view::npos ? std::string_view() : line.substr(0, end);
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

// What `llm-dyno bench --json` printed, as in the log of a sweep's cell on one of our backends.
std::vector<Result> own_results_in(std::string_view text, std::string_view source) {
  const size_t start = text.find("{\n  \"schema\": ");
  const size_t end = text.find("\n}", start);
  if (end == std::string_view::npos) return {};
  try {
    const Json document = parse_json(text.substr(start, end + 2 - start));
    require_known_schema(document, source);
    auto results = document.at("results").get<std::vector<Result>>();
    for (Result& result : results) {
      result.id.clear();
      result.basis = "imported";
      if (result.status != Status::kOk) result.value.reset();
      if (result.status != Status::kOk || result.value) continue;
      result.status = Status::kError;
      result.reason = "its value cannot be read";
    }
    return results;
  } catch (const Json::exception&) {
    return {};
  }
}

class LogReader {
 public:
  LogReader(std::string text, std::string_view file_name)
      : text_(std::move(text)), file_name_(file_name) {}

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
      const std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(rest.size(), line.size() + 1));
      if (line.empty()) continue;
      for (;
           object != objects.end() && object->data() + object->size() <= line.data() + line.size();
           ++object) {
        read_object(*object);
      }
      if (!read_table_line(line, is_table_rule(rest.substr(0, rest.find('\n'))))) {
        read_remark(line);
      }
    }
    judge_ending();
    return std::move(log_);
  }

 private:
  void add(std::vector<Result> rows, std::string_view text) {
    if (rows.empty()) {
      const std::string_view quoted = trim(text).substr(0, 200);
      return keep_best(log_.failure,
                       LogFailure{"cut-off",
                                  fmt::format("a row is cut off or cannot be read: {}",
                                              quoted.substr(0, complete_utf8_length(quoted))),
                                  kWeakestRank - 1});
    }
    for (Result& row : rows) {
      if (row.model.empty()) row.model = model_;
      if (row.device.empty()) row.device = device_;
      if (row.backend != "llama-bench") row.settings.insert(announced_.begin(), announced_.end());
      log_.rows.push_back(std::move(row));
    }
    sign_.reset();  // It went on, so that was no failure.
  }

  void read_object(std::string_view text) {
    const Json object = parse_json(text);
    if (!object.is_object()) {
      if (text.find("\"avg_ts\"") != std::string_view::npos) add({}, text);
      return;
    }
    BenchColumns columns;
    std::vector<std::string> names;
    for (const auto& [key, value] : object.items()) {
      if (value.is_array() || value.is_null()) continue;
      columns[names.emplace_back(column_name(key))] =
          value.is_string() ? value.get<std::string>() : to_text(value);
    }
    if (!has_speed_columns(names)) return;
    std::vector<double> samples;
    for (const Json& sample : member(object, "samples_ts")) {
      const Json number = sample.is_string() ? parse_json(sample.get<std::string>()) : sample;
      samples.push_back(number.is_number() ? number.get<double>() : 0);
    }
    add(results_of_row(std::move(columns), samples), text);
    if (first_object_ == nullptr) first_object_ = text.data();
    after_objects_ = text.data() + text.size();
  }

  bool read_table_line(std::string_view line, bool is_above_rule) {
    if (is_sql_insert(line)) {
      const std::optional<BenchColumns> columns = read_sql_insert(line);
      add(columns ? results_of_row(*columns) : std::vector<Result>(), line);
      return true;
    }
    if (auto header = line.size() > kLongestHeaderBytes ? std::nullopt : TableHeader::read(line)) {
      if (awaits_footer_) keep_best(log_.failure, std::exchange(sign_, std::nullopt));
      header_ = std::move(header);
      awaits_footer_ = header_->is_markdown() && header_->has("test");
      first_of_table_ = log_.rows.size();
      has_table_ = true;
      return true;
    }
    const bool is_in_table = header_ && !is_table_rule(line) && header_->resembles_row(line);
    std::optional<BenchColumns> columns = is_in_table ? header_->read_row(line) : std::nullopt;
    if (!columns && line.find('|') != std::string_view::npos) columns = read_headerless_row(line);
    std::vector<Result> rows = columns ? results_of_row(*columns) : std::vector<Result>();
    if (rows.empty() && is_above_rule && line.find('|') != std::string_view::npos) {
      header_.reset();  // Another kind of table starts.
      return true;
    }
    if (!columns && !is_in_table) return false;
    if (!header_ && !std::exchange(awaits_footer_, true)) first_of_table_ = log_.rows.size();
    const bool is_read = !rows.empty();
    add(std::move(rows), line);
    return is_read;
  }

  void read_remark(std::string_view line) {
    const std::string_view commit = between(line, "build: ", " (");
    const auto number = parse_integer(between(
        line.substr(commit.empty() ? line.size() : commit.data() - line.data()), " (", ")"));
    if (number && awaits_footer_ && commit.size() <= kLongestFactBytes) {
      for (Result& row : std::span(log_.rows).subspan(first_of_table_)) {
        row.settings.insert({{"build_commit", std::string(commit)}, {"build_number", *number}});
      }
      awaits_footer_ = has_banner_ = false;
      sign_.reset();
      return header_.reset();
    }
    for (const std::string_view banner : kBanners) {
      has_banner_ = has_banner_ || line.starts_with(banner);
    }
    // Around a pasted table, people speak of other failures in the same words.
    if (is_log_ || has_banner_ || !reads_like_prose(line)) keep_best(sign_, failure_sign_in(line));
    if (line.size() <= kLongestFactBytes) read_facts(line);
  }

  // What a table's own columns lack.
  void read_facts(std::string_view line) {
    for (const std::string_view device :
         {between(line, "  Device 0: ", ","), between(line, "ggml_vulkan: 0 = ", " |")}) {
      if (!device.empty()) device_ = device;
    }
    if (const std::string_view path = between(line, " tensors from ", " (version"); !path.empty()) {
      model_ = model_name_of_file(path.substr(path.find_last_of("/\\") + 1));
    }
    if (line.starts_with("## ")) model_ = trim(line.substr(3));
    if (const size_t start = line.find(": n_kv_max = "); start != std::string_view::npos) {
      announced_.clear();
      for (const std::string_view pair : split(line.substr(start + 1), ',')) {
        const size_t equals = pair.find('=');
        if (equals != std::string_view::npos) {
          announced_[column_name(pair.substr(0, equals))] = setting_value(pair.substr(equals + 1));
        }
      }
    }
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
    const bool is_raw = is_log_ && (has_banner_ || parse_log_name(file_name_));
    // Words of failure mean nothing in a text that is no benchmark's, or after a table's footer.
    const bool is_under_way =
        has_banner_ || header_ || awaits_footer_ || (!has_table_ && (is_raw || !log_.rows.empty()));
    if (is_under_way) keep_best(log_.failure, sign_);
    if (log_.rows.empty() && (is_raw || has_table_)) {
      keep_best(log_.failure, cut_off("it ends before its first result"));
    }
    if (is_raw && awaits_footer_) {
      keep_best(log_.failure, cut_off("its closing 'build:' line is missing"));
    }
    judge_json_ending();
  }

  std::string text_;
  std::string_view file_name_;
  bool is_log_ = to_lower(file_name_).ends_with(".log");
  BenchLog log_;

  std::optional<TableHeader> header_;
  size_t first_of_table_ = 0;
  bool has_table_ = false;
  bool awaits_footer_ = false;
  bool has_banner_ = false;         // Since the last footer.
  std::optional<LogFailure> sign_;  // Since the last row.
  const char* first_object_ = nullptr;
  const char* after_objects_ = nullptr;

  std::string model_;
  std::string device_;
  Properties announced_;
};

}  // namespace

Result failure_result(const LogFailure& failure) {
  return {.kind = "bench",
          .backend = "llama-bench",
          .label = "llama-bench",
          .test = "run",
          .basis = "imported",
          .status = failure.cause == "timeout" ? Status::kTimeout : Status::kError,
          .reason = failure.reason,
          .metrics = {{"cause", failure.cause}}};
}

std::vector<Result> BenchLog::results() const {
  std::vector<Result> all = rows;
  if (failure) all.push_back(failure_result(*failure));
  if (failure && !rows.empty()) all.back().model = rows.back().model;
  return all;
}

BenchLog read_bench_log(std::string_view bytes, std::string_view file_name) {
  return LogReader(with_plain_spaces(without_colours(decode_text_file(bytes))), file_name).read();
}

std::vector<Result> results_in_log(std::string_view bytes, const std::string& file_name) {
  std::vector<Result> results = read_bench_log(bytes, file_name).results();
  // A file with several models is not named for one.
  const bool has_one_model = std::all_of(results.begin(), results.end(), [&](const Result& result) {
    return result.model == results.front().model;
  });
  const std::optional<LogName> name = has_one_model ? parse_log_name(file_name) : std::nullopt;
  // A sweep of ours says so in its log. The scripts before it had no tunnel.
  const bool is_tunnel =
      name && name->uses_rpc && decode_text_file(bytes).find("# link: tunnel") != std::string::npos;
  for (Result& result : results) {
    const std::string own_model = result.model;
    if (name) name->apply(result);
    if (result.metrics.contains("model_n_params")) {
      result.model = own_model;  // Its row named the file.
    }
    const bool lists_rpc =
        property_text(result.settings, "backends").find("RPC") != std::string::npos;
    if (!lists_rpc && !(name && name->uses_rpc)) continue;
    if (const std::string why = why_rpc_did_no_work(result, 1); !why.empty()) {
      result.warnings.push_back(
          {"rpc-unused", fmt::format("a row is no RPC result, since {}.", why)});
    } else if (name && name->uses_rpc) {
      result.settings["link"] = is_tunnel ? "tunnel" : "direct";
    }
  }
  return results;
}

}  // namespace dyno
