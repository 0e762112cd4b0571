#include "commands/bench/evaluation.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/reporter.h"
#include "base/text.h"
#include "base/units.h"
#include "commands/bench/accuracy.h"
#include "commands/bench/bench_keys.h"
#include "measure/machine_lock.h"
#include "model/synthetic/synthetic.h"

namespace dyno {
namespace {

constexpr int kScoredWindow = 512;
constexpr int kMaxScoredTokens = 4096;
// The KL divergence is computed over this many of the first backend's likeliest tokens.
constexpr int kWatchedTokens = 64;
constexpr int kArithmeticContext = 256;

// A working engine's perplexity is far below this, on any text in a human language.
constexpr double kGarbagePerplexity = 5000;
// Differences in rounding never put an engine this many percentage points behind on the sums.
constexpr double kGarbagePointsBehind = 40;
// Differences in rounding never raise an engine's perplexity to this multiple of another's.
constexpr double kGarbagePerplexityRatio = 1.5;

class Evaluation {
 public:
  Evaluation(const std::vector<BenchSubject>& subjects, const ModelSource& source,
             Workload workload, Invocation& invocation)
      : source_(source),
        invocation_(invocation),
        workload_(std::move(workload)),
        hang_limit_(source.header(), workload_.kv_type, std::nullopt) {
    for (const BenchSubject& subject : subjects) {
      if (subject.is_running() && subject.role != Role::kSavedBaseline) {
        subjects_.push_back(&subject);
      }
    }
    workload_.depths = {0};
    workload_.parallels = {1};
  }

  void check_arithmetic() {
    const std::vector<std::string> prompts = arithmetic_prompts();
    std::map<size_t, ArithmeticSheet> sheets;  // The key is an index into `results`.
    const int count = static_cast<int>(prompts.size());
    for_each_subject(FixedTest::kMath, Unit::kPercent, kArithmeticContext, count * 64,
                     count * kArithmeticAnswerTokens,
                     [&](Backend& backend, const Deadline& deadline) {
                       const ArithmeticSheet sheet(
                           backend.complete(workload_, prompts, kArithmeticAnswerTokens, deadline));
                       sheets.emplace(results.size() - 1, sheet);
                       return sheet.percent_right();
                     });
    double best = 0;
    for (const auto& entry : sheets) best = std::max(best, entry.second.percent_right());
    for (const auto& [position, sheet] : sheets) {
      if (sheet.is_garbage()) {
        flag(position,
             fmt::format("answers sums with '{}'", sheet.odd_reply.empty() && sheet.answers[0]
                                                       ? std::to_string(*sheet.answers[0])
                                                       : sheet.odd_reply));
      } else if (sheet.percent_right() <= best - kGarbagePointsBehind) {
        flag(position, fmt::format("gets {:g}% of the sums right, and another backend {:g}%",
                                   sheet.percent_right(), best));
      }
      double agreement = 0;
      for (const auto& other : sheets) {
        agreement += other.first == position ? 0 : sheet.percent_same_as(other.second);
      }
      if (sheets.size() > 1) {
        add_beside(position, FixedTest::kMathAgreement, Unit::kPercent,
                   agreement / static_cast<double>(sheets.size() - 1));
      }
    }
  }

  void check_perplexity(const std::string& text) {
    protocol::Score request{text, kScoredWindow, kMaxScoredTokens, kWatchedTokens, {}};
    std::map<size_t, protocol::Scored> scores;
    for_each_subject(FixedTest::kPerplexity, Unit::kPerplexity, kScoredWindow, 4 * kMaxScoredTokens,
                     0, [&](Backend& backend, const Deadline& deadline) {
                       const protocol::Scored scored = backend.score(workload_, request, deadline);
                       if (scored.log_probabilities.empty()) {
                         throw Error("the text has fewer than two tokens. Give a longer one.");
                       }
                       if (scores.empty()) request.watched_tokens = scored.watched_tokens;
                       results.back().settings.set(bench_key::kScoredPositions,
                                                   std::ssize(scored.log_probabilities));
                       scores.emplace(results.size() - 1, scored);
                       return perplexity(scored);
                     });
    double best = HUGE_VAL;
    for (const auto& entry : scores) best = std::min(best, perplexity(entry.second));
    for (const auto& [position, scored] : scores) {
      if (perplexity(scored) > kGarbagePerplexity) {
        flag(position, "has a perplexity of " + format_number(perplexity(scored)));
      } else if (perplexity(scored) > kGarbagePerplexityRatio * best) {
        flag(position, fmt::format("has a perplexity of {}, and another backend {}",
                                   format_number(perplexity(scored)), format_number(best)));
      }
      if (position == scores.begin()->first) continue;
      const std::optional<double> nats = divergence(scores.begin()->second, scored);
      Result& result = add_beside(position, FixedTest::kKlDivergence, Unit::kNats, nats);
      result.settings.set(bench_key::kDivergenceFrom, results[scores.begin()->first].label);
      if (nats) continue;
      result.status = Status::kSkipped;
      result.reason = "the two backends split the text into different tokens.";
    }
  }

  std::vector<Result> results;

 private:
  // Adds a result for each subject, with the value that `check` returns. The token counts are only
  // used to set the deadline.
  template <class Check>
  void for_each_subject(FixedTest test, Unit unit, int context, int prompt_tokens,
                        int generated_tokens, Check check) {
    for (const BenchSubject* subject : subjects_) {
      results.push_back({.kind = ResultKind::kEval,
                         .backend = subject->backend->kind(),
                         .label = subject->label,
                         .model = source_.name(),
                         .test = test,
                         .unit = unit});
      StepStatus outcome;
      outcome.attempt([&] {
        if (source_.name().starts_with(kSyntheticPrefix)) {
          throw Unavailable(
              "a synthetic model has random weights, so it has no right answers. Use a real one "
              "for --eval.");
        }
        invocation_.reporter().progress(
            fmt::format("Checking {}: {}", name_of(test), subject->label));
        workload_.weight_limit_bytes = subject->weight_limit_bytes;
        workload_.prompt_sizes = {prompt_tokens};
        workload_.generation_sizes = {std::max(1, generated_tokens)};
        const auto precedent = subject->precedents.find(workload_.threads);
        const Deadline deadline(hang_limit_.seconds_for(
            workload_, precedent == subject->precedents.end() ? nullptr : &precedent->second));
        workload_.prompt_sizes = {context};
        workload_.generation_sizes = {};
        const MachineLock::Held held = invocation_.lock().hold();
        const double value = check(*subject->backend, deadline);
        results.back().samples = {value};
        results.back().summarize();
      });
      results.back().status =
          outcome.status == Status::kUnavailable ? Status::kSkipped : outcome.status;
      results.back().reason = outcome.reason;
    }
  }

  Result& add_beside(size_t position, FixedTest test, Unit unit, std::optional<double> value) {
    const Result& other = results[position];
    Result result{.kind = other.kind,
                  .backend = other.backend,
                  .label = other.label,
                  .model = other.model,
                  .test = test,
                  .unit = unit};
    if (value) result.samples = {*value};
    result.summarize();
    return results.emplace_back(result);
  }

  void flag(size_t position, const std::string& symptom) {
    Result& result = results[position];
    result.warnings.push_back(
        {WarningCode::kGarbage,
         fmt::format(
             "{} {}, so its speed means nothing. Check its build, its driver and the model file.",
             result.label, symptom)});
  }

  const ModelSource& source_;
  Invocation& invocation_;
  Workload workload_;
  HangLimit hang_limit_;
  std::vector<const BenchSubject*> subjects_;
};

}  // namespace

std::vector<Result> evaluate(const EvaluationRequest& request,
                             const std::vector<BenchSubject>& subjects, const ModelSource& source,
                             const Workload& workload, Invocation& invocation) {
  Evaluation evaluation(subjects, source, workload, invocation);
  if (request.math) evaluation.check_arithmetic();
  if (request.perplexity_text) evaluation.check_perplexity(*request.perplexity_text);
  return evaluation.results;
}

}  // namespace dyno
