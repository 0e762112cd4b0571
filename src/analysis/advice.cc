#include "analysis/advice.h"

#include <algorithm>
#include <cmath>

#include "analysis/prediction/work_terms.h"
#include "backends/spec.h"
#include "base/error.h"
#include "base/text.h"
#include "base/units.h"
#include "model/cost/model_layout.h"

namespace dyno {
namespace {

// A speed that reaches this share of its ceiling is near the roof.
constexpr double kNearRoof = 0.7;
// The KV cache is worth advice when it is this share of the bytes that a token reads.
constexpr double kDominantCacheShare = 1.0 / 3;
// The plug-in is offered when our engine is this many times as fast as llama.cpp. It keeps most of
// our engine's speed, but not all, so a smaller lead might leave no gain.
constexpr double kPluginWorthy = 1.2;
// llama-bench lists its ggml backends in this column. A fork that lacks it cannot load a plug-in.
constexpr const char* kGgmlBackendsColumn = "backends";

std::optional<Interval> share_interval(const Result& result) {
  const std::optional<double> low = result.metrics.get(metric_key::kShareLow);
  const std::optional<double> high = result.metrics.get(metric_key::kShareHigh);
  return low && high ? std::optional(Interval{*low, *high}) : std::nullopt;
}

// This is true only if the whole confidence interval is far from the roof.
bool is_far_from_roof(const Result& result) {
  const std::optional<Interval> share = share_interval(result);
  return share && share->high < kNearRoof;
}

// Compares two speeds over the rounds that both had. It gives nothing if those are too few for an
// interval.
std::optional<Comparison> speed_ratio(const Result& ours, const Result& theirs) {
  std::vector<double> ratios(std::min(ours.samples.size(), theirs.samples.size()));
  if (ratios.empty() || ours.is_disturbed() || !ours.value) return std::nullopt;
  for (size_t round = 0; round < ratios.size(); ++round) {
    ratios[round] = ours.samples[round] / theirs.samples[round];
  }
  const Comparison ratio = compare_paired(ratios, kDefaultThreshold, 1);
  return ratio.interval ? std::optional(ratio) : std::nullopt;
}

double share_of_ceiling(const Result& result) {
  return result.ceiling ? result.value.value() / *result.ceiling : 0;
}

// Tells whether `ours` is the same test as `theirs`, run on our CPU engine.
bool is_our_twin(const Result& ours, const Result& theirs) {
  const auto has_same = [&](Key<int64_t> key) {
    return ours.settings.get(key) == theirs.settings.get(key);
  };
  return ours.model == theirs.model && ours.test == theirs.test && ours.depth == theirs.depth &&
         has_same(setting_key::kThreads) && has_same(setting_key::kParallel) &&
         capabilities_of(ours).is_own_cpu_engine();
}

// Gives the advice about one backend, from its speeds.
class Adviser {
 public:
  Adviser(const Run& run, std::vector<const Result*> speeds)
      : run_(run), speeds_(std::move(speeds)) {
    // Advice is about the first speed in this order: decode before prefill, one sequence before
    // several, then the shallowest depth, and then the fastest thread count.
    const auto order = [](const Result* result) {
      return std::tuple(result->test.is_prefill(), result->settings.has(setting_key::kParallel),
                        result->depth, -result->value.value());
    };
    std::stable_sort(speeds_.begin(), speeds_.end(), [&](const Result* left, const Result* right) {
      return order(left) < order(right);
    });
  }

  std::vector<Advice> advise(bool has_known_cause) {
    check_threads();
    check_offload();
    check_vectors();
    check_cache();
    check_layout();
    if (const auto interval = share_interval(lead())) name_roof(*interval, has_known_cause);
    offer_plugin();
    return std::move(advice_);
  }

 private:
  const Result& lead() const { return *speeds_.front(); }
  bool is_on_cpu() const { return lead().ran_on_cpu(); }
  Capabilities capabilities() const { return capabilities_of(lead()); }
  void add(AdviceCode code, std::string message) {
    advice_.push_back({code, lead().label, std::move(message)});
  }

  void name_roof(const Interval& interval, bool has_known_cause) {
    const TestName roof = TestName::parse(lead().metrics.text(metric_key::kRoof));
    const bool is_decode = lead().test.is_decode();
    const double share = share_of_ceiling(lead());
    std::string message = fmt::format(
        "{}'s roof is {}{}, of which it reaches {:.0f}% ({:.0f}-{:.0f}%).",
        is_decode ? "Decode" : "Prefill",
        lead().has_warning(WarningCode::kRatedCeiling) ? "the rated " : "",
        roof == FixedTest::kBandwidth ? "memory bandwidth" : roof.name() + " arithmetic",
        100 * share, 100 * interval.low, 100 * interval.high);
    // A ceiling that the speed exceeds is wrong, so it says nothing of what is left to gain.
    const bool is_above = interval.low > 1 || lead().has_warning(WarningCode::kAboveCeiling);
    const bool is_near = !is_above && interval.low >= kNearRoof && advice_.empty();
    if (is_above) {
      message += " That is above the roof, so the roof does not show what limits this engine.";
    } else if (is_near) {
      message += roof == FixedTest::kBandwidth
                     ? " That is near the roof: only a smaller quant or faster memory gains much."
                     : " That is near the roof.";
    } else if (advice_.empty() && is_far_from_roof(lead())) {
      message += (has_known_cause ? " " : " Nothing in this run explains the rest. ") + next_step();
    }
    advice_.insert(advice_.begin(),
                   {is_near ? AdviceCode::kNearRoof : AdviceCode::kRoof, lead().label, message});
  }

  std::string next_step() const {
    if (capabilities().is_own_engine) {
      const bool has_profile =
          std::any_of(run_.results.begin(), run_.results.end(),
                      [](const Result& result) { return result.kind == ResultKind::kProfile; });
      return has_profile ? "Its profile shows where the time goes."
                         : "See where the time goes with --profile.";
    }
    if (capabilities().settings == SettingsFamily::kNone) {
      return capabilities().is_server ? "Check the server's own settings."
                                      : "Check its own settings.";
    }
    return fmt::format("Search its settings with 'llm-dyno tune MODEL --backend {}'.",
                       lead().backend);
  }

  void check_threads() {
    const std::optional<int64_t> threads = lead().settings.get(setting_key::kThreads);
    const int64_t usable = run_.machine.get(fact_key::kUsableThreads).value_or(INT64_MAX);
    const int64_t fast = std::min(usable, run_.machine.get(fact_key::kFastCores).value_or(usable));
    if (!threads || !is_on_cpu() || fast == INT64_MAX) return;
    if (*threads > usable) {
      add(AdviceCode::kTooManyThreads,
          fmt::format("It ran {} threads where the quota and affinity allow {}, so they wait for "
                      "each other. Use -t {}.",
                      *threads, usable, fast));
    } else if (*threads > fast && is_far_from_roof(lead())) {
      add(AdviceCode::kTooManyThreads,
          fmt::format("It ran {} threads on {} fast cores. Try -t {}.", *threads, fast, fast));
    } else if (*threads < fast && is_far_from_roof(lead())) {
      add(AdviceCode::kTooFewThreads,
          fmt::format("It used {} of {} fast cores. Try -t {}.", *threads, fast, fast));
    }
  }

  void check_offload() {
    const std::string gpus = run_.machine.text(fact_key::kGpus);
    if (const double share = lead().metrics.get(metric_key::kGpuShare).value_or(1); share < 1) {
      add(AdviceCode::kPartialOffload,
          fmt::format("Only {:.0f}% of the model is on the GPU, and each token waits for the rest. "
                      "Offload more, or use a smaller quant or context; 'llm-dyno predict MODEL' "
                      "says what fits.",
                      100 * share));
    } else if (is_on_cpu() && !gpus.empty() && !capabilities().is_cpu_only()) {
      add(AdviceCode::kGpuUnused,
          fmt::format("It ran on the CPU, beside {}. Check that its build and its "
                      "settings let it use that GPU.",
                      gpus));
    }
  }

  // This relies on the build's list of CPU features, which only the llama runtime gives. A low
  // speed alone is no evidence, because it has too many other causes.
  void check_vectors() {
    const std::string features = lead().settings.text(setting_key::kInstructionSet);
    if (is_on_cpu() && features.find(" SSE3") != std::string::npos &&
        features.find(" AVX2") == std::string::npos &&
        run_.machine.text(fact_key::kVectors).starts_with("avx")) {
      add(AdviceCode::kNoVectorInstructions,
          "This build lacks AVX2, which this CPU has. Build llama.cpp on this machine, with "
          "-DGGML_NATIVE=ON.");
    }
  }

  void check_layout() {
    const std::string layout = lead().settings.text(setting_key::kLayout);
    if (!capabilities().is_own_cpu_engine() || layout.empty() ||
        layout == name_of(LayoutMode::kRepacked) || !is_far_from_roof(lead()) ||
        lead().has_warning(WarningCode::kReadsFromDisk)) {
      return;
    }
    add(AdviceCode::kLayout,
        "Weights that are read in place are unpacked again in every pass. If there is memory for "
        "it, try --layout repacked.");
  }

  void offer_plugin() {
    const bool can_load =
        capabilities().can_load_plugin &&
        run_.machine.get(fact_key::kOs).value_or("linux") == "linux" &&
        (capabilities().has_runtime || lead().settings.contains(kGgmlBackendsColumn));
    const bool has_tried =
        std::any_of(run_.results.begin(), run_.results.end(),
                    [](const Result& result) { return result.settings.has(setting_key::kPlugin); });
    // Beside a GPU the lead is over the whole run, GPU included, so it understates ours on the CPU.
    const bool uses_cpu = is_on_cpu() || lead().metrics.get(metric_key::kGpuShare).value_or(1) < 1;
    if (!can_load || has_tried || !uses_cpu) return;
    Comparison best{.interval = Interval{kPluginWorthy, kPluginWorthy}};
    for (const Result* theirs : speeds_) {
      for (const Result& ours : run_.results) {
        const auto ratio = is_our_twin(ours, *theirs) ? speed_ratio(ours, *theirs) : std::nullopt;
        if (ratio && ratio->interval.value().low > best.interval.value().low) {
          best = comparing(*ratio, *theirs, ours);
        }
      }
    }
    if (best.test.empty()) return;
    add(AdviceCode::kPlugin,
        fmt::format("Our kernels ran {} {:.1f}x ({:.1f}-{:.1f}x) as fast, and llama.cpp can load "
                    "them; --with-plugin measures your gain. To use them: llm-dyno exec -- "
                    "llama-server -m MODEL",
                    best.test, best.ratio, best.interval.value().low, best.interval.value().high));
  }

  void check_cache() {
    const Result* deepest = &lead();
    for (const Result* result : speeds_) {
      if (result->test.is_decode() && result->depth > deepest->depth) deepest = result;
    }
    const Terms work = stored_terms(*deepest);
    const double cache = sum_of_group(work, term::kCache);
    const double share = cache / std::max(1.0, cache + sum_of_group(work, term::kWeights));
    const bool has_halved = deepest->test == lead().test && deepest->interval && lead().interval &&
                            2 * deepest->interval->high < lead().interval.value().low;
    if (!deepest->test.is_decode() || share < kDominantCacheShare) return;
    const bool is_unquantized = !deepest->settings.text(setting_key::kKvType).starts_with('q');
    add(AdviceCode::kKvCache,
        fmt::format("At depth {} the KV cache is {:.0f}% of what a token reads{}. {}",
                    deepest->depth, 100 * share,
                    has_halved ? fmt::format(", and decode falls to {} tok/s",
                                             format_number(deepest->value.value()))
                               : "",
                    is_unquantized ? "--kv-type q8_0 halves it, at a small cost in accuracy."
                                   : "Only a shorter context makes it much smaller."));
  }

  const Run& run_;
  std::vector<const Result*> speeds_;
  std::vector<Advice> advice_;
};

}  // namespace

std::vector<Advice> advise(const Run& run) {
  std::vector<std::string> labels;
  std::map<std::string, std::vector<const Result*>> speeds;
  for (const Result& result : run.results) {
    if (!result.is_engine_speed() || !result.value || result.is_saved_baseline() ||
        result.is_disturbed()) {
      continue;
    }
    if (!speeds.contains(result.label)) labels.push_back(result.label);
    speeds[result.label].push_back(&result);
  }
  std::vector<Advice> general;
  for (const WarningRule& rule : warning_rules()) {
    // These warnings cover the whole run, and on a busy machine other programs may be their cause.
    if (!rule.advice.empty() && !run.disturbance() &&
        std::any_of(run.results.begin(), run.results.end(),
                    [&](const Result& result) { return result.has_warning(rule.code); })) {
      general.push_back({rule.advice_code, "", std::string(rule.advice)});
    }
  }
  std::vector<Advice> all;
  if (run.disturbance()) {
    all.push_back({AdviceCode::kOtherLoad, "",
                   "No advice is drawn from figures that were taken while the machine was busy. "
                   "Run again when it is idle."});
  }
  for (const std::string& label : labels) {
    const std::vector<Advice> own =
        Adviser(run, speeds[label]).advise(!general.empty() || run.disturbance());
    all.insert(all.end(), own.begin(), own.end());
  }
  all.insert(all.end(), general.begin(), general.end());
  return all;
}

}  // namespace dyno
