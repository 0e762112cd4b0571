// The timings that llama-server prints after each request, and llama-cli after each reply.
#include "base/text.h"
#include "formats/bench_rows.h"
#include "formats/import_formats.h"
#include "formats/plain_text.h"
#include "formats/row_placement.h"

namespace dyno {
namespace {

constexpr std::string_view kEvalTime = "eval time =";
// A router runs a server for each model. It never runs this many at once.
constexpr size_t kMostRoutedServers = 256;

// "eval time = 103.50 ms / 30 tokens (3.45 ms per token, 289.86 tokens per second)"
struct TimedPhase {
  int64_t tokens = 0;
  double speed = 0;  // It is 0 if nothing was timed.

  // `text` starts after the equals sign.
  static std::optional<TimedPhase> read(std::string_view text) {
    // These programs never group thousands, but some print the locale's decimal comma.
    const auto number = [](std::string_view cell) {
      const DecimalMark mark = mentions(cell, ",") ? DecimalMark::kComma : DecimalMark::kPoint;
      return read_measurement(cell, mark).value_or(Measurement{}).mean;
    };
    const std::string_view counted = trim(text_after(text, "ms /"));
    const std::optional<int64_t> tokens = read_count(counted.substr(0, counted.find(' ')));
    if (!tokens || !mentions_any(counted, " tokens| runs")) return std::nullopt;
    const double milliseconds = number(text.substr(0, text.find("ms /")));
    if (milliseconds < 0.01) return TimedPhase{*tokens};
    const double printed = number(text_between(counted, "per token,", "tokens per second"));
    return TimedPhase{*tokens,
                      printed > 0 ? printed : 1000 * static_cast<double>(*tokens) / milliseconds};
  }
};

// Follows the lines of one process.
class TimingsReader {
 public:
  TimingsReader(std::vector<Result>& results, bool reads_totals)
      : results_(results), reads_totals_(reads_totals) {}

  void read_line(std::string_view line) {
    if (trim(text_after(line, kEvalTime)).find_first_of("0123456789") == 0) {
      read_timings(line);
    } else if (mentions(line, "[ Prompt: ") && mentions(line, "| Generation: ")) {
      read_summary(line);
    } else if (mentions(line, "stop processing: ")) {
      note_cached_tokens(line);
    } else if (mentions(line, "draft acceptance")) {
      note_draft(line);
    } else {
      context_.read_line(line);
    }
  }

 private:
  Result& add(const char* backend, std::string test) {
    request_.push_back(results_.size());
    context_.note_result();
    Result& result = results_.emplace_back(imported_speed(backend));
    result.test = std::move(test);
    result.model = context_.model();
    result.device = place_row({}, context_.evidence).device;
    return result;
  }

  void start_request() {
    request_.clear();
    prompt_tokens_ = generated_tokens_ = 0;
  }

  void read_timings(std::string_view line) {
    const bool is_total = mentions_any(line, "llama_perf_|llama_print_timings|common_perf_|main: ");
    if (is_total && !reads_totals_) return;
    const char* backend = is_total ? "llama-cli" : "llama-server";
    for (size_t place = 0; (place = line.find(kEvalTime)) != std::string_view::npos;) {
      const bool is_prompt = line.substr(0, place).ends_with("prompt ");
      const std::string_view whole = line;
      line.remove_prefix(place + kEvalTime.size());
      const auto phase = TimedPhase::read(line.substr(0, line.find(kEvalTime)));
      if (!phase) return results_.push_back(unreadable_row(backend, whole));
      if (is_prompt || generated_tokens_ > 0) start_request();
      (is_prompt ? prompt_tokens_ : generated_tokens_) = phase->tokens;
      // The first token of a reply comes from the prompt's own pass, so it has no decode speed.
      if (phase->speed <= 0 || phase->tokens < (is_prompt ? 1 : 2)) continue;
      const TestLabel test = is_prompt ? TestLabel{phase->tokens} : TestLabel{0, phase->tokens};
      Result& result = add(backend, test.name());
      result.depth = is_prompt ? 0 : prompt_tokens_;
      result.value = phase->speed;
    }
  }

  // "[ Prompt: 812.4 t/s | Generation: 41.0 t/s ]" has no counts to name its tests by.
  void read_summary(std::string_view line) {
    start_request();
    for (const auto& [test, mark] :
         {std::pair{"prefill", "Prompt: "}, {"decode", "Generation: "}}) {
      const auto speed = read_measurement(text_between(line, mark, " t/s"), DecimalMark::kPoint);
      if (speed && speed->mean > 0) add("llama-cli", test).value = speed->mean;
    }
  }

  // The slot's final length shows how much of the prompt was already in its cache. The last token
  // of a reply is never decoded, so the slot does not count it.
  void note_cached_tokens(std::string_view line) {
    const int64_t length =
        read_count(text_between(text_after(line, "stop processing: "), "= ", ",")).value_or(0);
    const int64_t cached = length + 1 - prompt_tokens_ - generated_tokens_;
    if (cached > 1 && prompt_tokens_ > 0 && generated_tokens_ > 0) {
      for (const size_t index : request_) results_[index].depth += cached;
    }
    start_request();
  }

  void note_draft(std::string_view line) {
    const auto rate = read_measurement(text_between(line, "= ", " ("), DecimalMark::kPoint);
    if (!rate || rate->mean > 1 || request_.empty() || generated_tokens_ < 2) return;
    Result& reply = results_[request_.back()];
    reply.settings["variant"] = "speculative";
    reply.metrics["draft_acceptance_percent"] = 100 * rate->mean;
  }

  std::vector<Result>& results_;
  bool reads_totals_;
  LogContext context_;
  std::vector<size_t> request_;  // Where the latest request's results are.
  int64_t prompt_tokens_ = 0;
  int64_t generated_tokens_ = 0;
};

}  // namespace

std::vector<Result> read_llama_timings(const ImportedFile& file) {
  std::vector<Result> results;
  if (!mentions(file.text, kEvalTime) && !mentions(file.text, "[ Prompt: ")) return results;
  // Benchmarks and perplexity runs end with the same lines, which there sum many passes.
  const bool reads_totals = !mentions_any(
      file.text, "S_PP t/s|\"speed_pp\"|avg_ts|   t/s |perplexity: |compute_imatrix|kl_divergence");
  // A router puts the port of each model's server before that server's lines.
  std::map<int64_t, TimingsReader> by_port;
  for (std::string_view rest = file.text; !rest.empty();) {
    const std::string_view line = take_line(rest);
    if (line.empty()) continue;
    const int64_t port =
        line.starts_with('[') ? parse_integer(text_between(line, "[", "] ")).value_or(0) : 0;
    if (by_port.size() == kMostRoutedServers && !by_port.contains(port)) by_port.clear();
    by_port.try_emplace(port, results, reads_totals).first->second.read_line(line);
  }
  return results;
}

}  // namespace dyno
