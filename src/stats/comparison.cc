#include "stats/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

namespace dyno {
namespace {

constexpr std::array<std::string_view, 4> kVerdictNames{"slower", "faster", "inconclusive", "same"};

Verdict judge(const Interval& ratios, double threshold) {
  const double bound = 1 + threshold;
  if (ratios.low > bound) return Verdict::kFaster;
  if (ratios.high < 1 / bound) return Verdict::kSlower;
  return ratios.low >= 1 / bound && ratios.high <= bound ? Verdict::kSame : Verdict::kInconclusive;
}

// Applies the Bonferroni correction. With too few samples for that, it gives their whole range.
Interval corrected_interval(const std::vector<double>& samples, int rows) {
  return median_interval(samples, kAlpha / rows)
      .value_or(Interval{quantile(samples, 0), quantile(samples, 1)});
}

}  // namespace

std::string_view verdict_name(Verdict verdict) {
  return kVerdictNames.at(static_cast<size_t>(verdict));
}

Verdict parse_verdict(std::string_view name) {
  const auto* found = std::find(kVerdictNames.begin(), kVerdictNames.end(), name);
  return found == kVerdictNames.end() ? Verdict::kInconclusive
                                      : static_cast<Verdict>(found - kVerdictNames.begin());
}

Comparison compare_paired(const std::vector<double>& ratios, double threshold, int rows) {
  Comparison comparison{.ratio = median(ratios),
                        .interval = median_interval(ratios, kAlpha / rows),
                        .threshold = threshold,
                        .rounds = static_cast<int>(ratios.size())};
  if (!comparison.interval) {
    comparison.reason = fmt::format("a table of this size needs {} rounds. Raise -r or --max-secs.",
                                    min_samples(kAlpha / rows, 0));
    return comparison;
  }
  comparison.verdict = judge(*comparison.interval, threshold);
  if (comparison.verdict == Verdict::kInconclusive) {
    comparison.reason = "the interval reaches across the threshold. Narrow it with --precision.";
  }
  return comparison;
}

Comparison compare_unpaired(const std::vector<double>& baseline,
                            const std::vector<double>& candidate, double threshold, int rows) {
  Comparison comparison{.ratio = median(candidate) / median(baseline),
                        .threshold = threshold,
                        .rounds = static_cast<int>(std::min(baseline.size(), candidate.size())),
                        .paired = false};
  if (comparison.rounds < min_samples(kAlpha, 0)) {
    comparison.reason = "an interval needs six rounds in each run. Run them again with -r 6.";
    return comparison;
  }
  const Interval before = corrected_interval(baseline, rows);
  const Interval after = corrected_interval(candidate, rows);
  comparison.interval = {after.low / before.high / (1 + kBetweenRunsAllowance),
                         after.high / before.low * (1 + kBetweenRunsAllowance)};
  comparison.verdict = judge(*comparison.interval, threshold);
  if (comparison.verdict == Verdict::kInconclusive) {
    comparison.reason =
        "separate runs cannot settle a difference of this size. Use --save-baseline and --compare.";
  }
  return comparison;
}

}  // namespace dyno
