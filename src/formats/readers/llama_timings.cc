// Reads the timings that llama-server prints after each request, and llama-cli after each reply.
#include <cmath>
#include <utility>

#include "base/text.h"
#include "formats/bench_rows.h"
#include "formats/import_formats.h"
#include "formats/plain_text.h"
#include "formats/row_placement.h"

namespace dyno {
namespace {

constexpr std::string_view kEvalTime = "eval time =";
// A router runs a server for each model. It never runs this many at once.
constexpr size_t kMaxRoutedServers = 256;
constexpr size_t kMaxSlots = 256;  // This is llama.cpp's limit on sequences.
constexpr Key<double> kDraftAcceptancePercent{"draft_acceptance_percent"};

// The decimal mark is taken to be a point, unless the cells show that it is a comma.
DecimalMark likely_mark(std::initializer_list<std::string_view> cells) {
  DecimalMarkSurvey survey;
  for (const std::string_view cell : cells) survey.add_measurement(cell);
  return survey.mark() == DecimalMark::kComma ? DecimalMark::kComma : DecimalMark::kPoint;
}

// Reads "eval time = 103.50 ms / 30 tokens (3.45 ms per token, 289.86 tokens per second)"
struct TimedPhase {
  int64_t tokens = 0;
  double speed = 0;  // It is 0 if nothing was timed.

  // `text` starts after the equals sign.
  static std::optional<TimedPhase> read(std::string_view text) {
    const std::string_view counted = trim(text_after(text, "ms /"));
    const std::optional<int64_t> tokens = read_count(counted.substr(0, counted.find(' ')));
    if (!tokens || !mentions_any(counted, " tokens| runs")) return std::nullopt;
    const std::string_view time = text.substr(0, text.find("ms /"));
    const std::string_view speed = text_between(counted, "per token,", "tokens per second");
    const auto number = [](std::string_view cell, DecimalMark mark) {
      return read_measurement(cell, mark).value_or(SpelledMeasurement{}).mean;
    };
    const auto implied_speed = [&](DecimalMark mark) {
      return 1000 * static_cast<double>(*tokens) / number(time, mark);
    };
    const auto misfit = [&](DecimalMark mark) {
      return std::abs(std::log(number(speed, mark) / implied_speed(mark)));
    };
    // Of two readings of "7,286", the right one agrees with the line's own time and count.
    DecimalMark mark = likely_mark({time, text_between(counted, "(", "ms per token"), speed});
    const DecimalMark other =
        mark == DecimalMark::kPoint ? DecimalMark::kComma : DecimalMark::kPoint;
    if (misfit(other) < misfit(mark)) mark = other;
    if (number(time, mark) < 0.01) return TimedPhase{*tokens};
    return TimedPhase{*tokens, number(speed, mark) > 0 ? number(speed, mark) : implied_speed(mark)};
  }
};

// "slot release: id  0 | task 3 | ..." is about task 3, in slot 0.
struct SlotTask {
  int64_t slot = -1;  // It is -1 for timings that name none.
  int64_t task = -1;

  static std::optional<SlotTask> read(std::string_view line) {
    const auto slot = parse_integer(trim(text_between(line, ": id ", "|")));
    const auto task = parse_integer(trim(text_between(line, "| task ", "|")));
    return slot && task ? std::optional(SlotTask{*slot, *task}) : std::nullopt;
  }
};

// What the log has said of one request so far.
struct LoggedRequest {
  int64_t task = -1;
  std::vector<size_t> rows{};  // These are the indices of the request's results.
  int64_t prompt_tokens = 0;
  int64_t generated_tokens = 0;
  int64_t final_length = 0;  // Older servers log it before the timings, and newer ones after.

  bool has_timings() const { return prompt_tokens > 0 || generated_tokens > 0; }
};

// Follows the lines of one process.
class TimingsReader {
 public:
  TimingsReader(std::vector<Result>& results, bool reads_totals)
      : results_(results), reads_totals_(reads_totals) {}

  void read_line(std::string_view line) {
    const std::optional<SlotTask> named = SlotTask::read(line);
    // Some servers name the task once, on a line above its timings.
    if (named && mentions(line, "print_timing")) timed_ = *named;
    if (trim(text_after(line, kEvalTime)).find_first_of("0123456789") == 0) {
      read_timings(line, request_of(named.value_or(timed_)));
    } else if (mentions(line, "[ Prompt: ") && mentions(line, "| Generation: ")) {
      read_summary(line);
    } else if (mentions(line, "stop processing: ")) {
      read_release(line, named.value_or(timed_));
    } else if (mentions(line, "draft acceptance")) {
      note_draft(line, request_of(named.value_or(timed_)));
    } else if (named && mentions(line, "processing task")) {
      requests_.erase(named->slot);  // A restarted server numbers its tasks from 0 again.
    } else {
      context_.read_line(line);
    }
  }

 private:
  Result& add(const char* backend, const std::string& test) {
    context_.note_result();
    Result& result = results_.emplace_back(imported_speed(backend));
    result.test = TestName::parse(test);
    result.model = context_.model();
    result.device = place_row({}, context_.evidence).device;
    return result;
  }

  LoggedRequest& request_of(const SlotTask& id) {
    if (requests_.size() > kMaxSlots && !requests_.contains(id.slot)) requests_.clear();
    LoggedRequest& request = requests_[id.slot];
    if (request.task != id.task) request = {id.task};
    return request;
  }

  void read_timings(std::string_view line, LoggedRequest& request) {
    const bool is_total = mentions_any(line, "llama_perf_|llama_print_timings|common_perf_|main: ");
    if (is_total && !reads_totals_) return;
    const char* backend = is_total ? "llama-cli" : "llama-server";
    for (size_t place = 0; (place = line.find(kEvalTime)) != std::string_view::npos;) {
      const bool is_prompt = line.substr(0, place).ends_with("prompt ");
      const std::string_view whole = line;
      line.remove_prefix(place + kEvalTime.size());
      const auto phase = TimedPhase::read(line.substr(0, line.find(kEvalTime)));
      if (!phase) return results_.push_back(unreadable_row(backend, whole));
      if (is_prompt ? request.has_timings() : request.generated_tokens > 0) {
        request = {request.task};
      }
      (is_prompt ? request.prompt_tokens : request.generated_tokens) = phase->tokens;
      // The first token of a reply comes from the prompt's own pass, so it has no decode speed.
      if (phase->speed <= 0 || phase->tokens < (is_prompt ? 1 : 2)) continue;
      const TestLabel test = is_prompt ? TestLabel{phase->tokens} : TestLabel{0, phase->tokens};
      request.rows.push_back(results_.size());
      Result& result = add(backend, test.name());
      result.depth = is_prompt ? 0 : request.prompt_tokens;
      result.value = phase->speed;
    }
    add_cached_tokens(request);
  }

  // "[ Prompt: 812.4 t/s | Generation: 41.0 t/s ]" has no counts to name its tests by.
  void read_summary(std::string_view line) {
    requests_.clear();
    const std::string_view prefill = text_between(line, "Prompt: ", " t/s");
    const std::string_view decode = text_between(line, "Generation: ", " t/s");
    for (const auto& [test, cell] : {std::pair{"prefill", prefill}, {"decode", decode}}) {
      const auto speed = read_measurement(cell, likely_mark({prefill, decode}));
      if (speed && speed->mean > 0) add("llama-cli", test).value = speed->mean;
    }
  }

  void read_release(std::string_view line, const SlotTask& id) {
    // Timings that name no task belong to the release that follows them.
    const bool follows_unnamed = timed_.slot < 0 && request_of({}).has_timings();
    LoggedRequest& request = request_of(follows_unnamed ? SlotTask{} : id);
    request.final_length =
        read_count(text_between(text_after(line, "stop processing: "), "= ", ",")).value_or(0);
    add_cached_tokens(request);
    if (!request.has_timings()) return;
    request = {request.task};
    if (id.slot == timed_.slot) timed_ = {};
  }

  // The slot's final length shows how much of the prompt was already in its cache. The last token
  // of a reply is never decoded, so the slot does not count it.
  void add_cached_tokens(LoggedRequest& request) {
    if (request.prompt_tokens == 0 || request.generated_tokens == 0) return;
    const int64_t cached = std::exchange(request.final_length, 0) + 1 - request.prompt_tokens -
                           request.generated_tokens;
    if (cached <= 1) return;
    for (const size_t index : request.rows) results_[index].depth += cached;
  }

  void note_draft(std::string_view line, const LoggedRequest& request) {
    const auto rate = read_measurement(text_between(line, "= ", " ("), DecimalMark::kPoint);
    if (!rate || rate->mean > 1 || request.rows.empty() || request.generated_tokens < 2) return;
    Result& reply = results_[request.rows.back()];
    reply.settings.set(setting_key::kVariant, "speculative");
    reply.metrics.set(kDraftAcceptancePercent, 100 * rate->mean);
  }

  std::vector<Result>& results_;
  bool reads_totals_;
  LogContext context_;
  std::map<int64_t, LoggedRequest> requests_;  // This holds the latest request of each slot.
  SlotTask timed_;                             // This task's timings were announced last.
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
    if (by_port.size() == kMaxRoutedServers && !by_port.contains(port)) by_port.clear();
    by_port.try_emplace(port, results, reads_totals).first->second.read_line(line);
  }
  return results;
}

}  // namespace dyno
