#include "stats/noisy_bisection.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <numeric>

namespace dyno {
namespace {

constexpr double kSettledBelief = 0.95;
// A bracket that failed its confirmation keeps this share of its belief.
constexpr double kRefutedShare = 1e-4;
// Noise is taken to follow Student's t with these degrees of freedom, so that a round which a burst
// of load spoiled says little.
constexpr double kNoiseDegrees = 3;
// The median absolute deviation of that distribution is this many times its scale.
constexpr double kDeviationOverScale = 0.765;
// However quiet the machine seems, one round gives odds of at most e to this power.
constexpr double kMostEvidenceInRound = 1.5;

}  // namespace

bool SlowdownCheck::is_look(size_t rounds) {
  return rounds % kFirstLook == 0 && std::has_single_bit(rounds / kFirstLook);
}

Comparison SlowdownCheck::judge(const std::vector<double>& ratios) const {
  Comparison comparison = compare_paired(ratios, threshold_, kLooks * tests_);
  comparison.verdict = Verdict::kInconclusive;
  comparison.reason = "the rounds scatter too much to show a slowdown or to rule one out.";
  if (!comparison.interval) return comparison;
  const auto [low, high] = *comparison.interval;
  if (high >= 1 && low < 1 / (1 + threshold_)) return comparison;
  comparison.reason.clear();
  comparison.verdict = low > 1 + threshold_ ? Verdict::kFaster : Verdict::kSame;
  if (high < 1) comparison.verdict = Verdict::kSlower;
  return comparison;
}

double evidence_of_slowness(const std::vector<ThreeSpeeds>& rounds,
                            const std::vector<double>& end_ratios) {
  const double slowdown = -std::log(median(end_ratios));
  if (slowdown <= 0) return 0;
  std::vector<double> deviations(end_ratios.size());
  std::transform(end_ratios.begin(), end_ratios.end(), deviations.begin(),
                 [&](double ratio) { return std::abs(std::log(ratio) + slowdown); });
  // The ends' ratio has the variance of two runs, and a run against their mean that of one and a
  // half.
  const double scale =
      std::max(median(deviations) / kDeviationOverScale * std::sqrt(0.75), slowdown / 4);
  const auto log_density = [&](double error) {
    return -(kNoiseDegrees + 1) / 2 * std::log1p(error * error / (scale * scale * kNoiseDegrees));
  };
  double evidence = 0;
  for (const auto& [good, candidate, bad] : rounds) {
    const double offset = std::log(candidate) - (std::log(good) + std::log(bad)) / 2;
    evidence += std::clamp(log_density(offset + slowdown / 2) - log_density(offset - slowdown / 2),
                           -kMostEvidenceInRound, kMostEvidenceInRound);
  }
  return evidence;
}

void NoisyBisection::refute(const Bracket& bracket) {
  for (size_t commit = bracket.fast + 1; commit <= bracket.slow; ++commit) {
    commits_.at(commit).is_refuted = true;
  }
}

// If a commit is the first slow one, it and all later ones are slow.
std::vector<double> NoisyBisection::slow_probabilities() const {
  std::vector<double> beliefs(commits_.size(), -HUGE_VAL);
  double later = 0;
  for (size_t commit = commits_.size() - 1; commit > 0; --commit) {
    if (!commits_[commit].is_skipped) later += commits_[commit].evidence;
    beliefs[commit] = later + (commits_[commit].is_refuted ? std::log(kRefutedShare) : 0);
  }
  const double largest = *std::max_element(beliefs.begin(), beliefs.end());
  for (double& belief : beliefs) belief = std::exp(belief - largest);
  std::partial_sum(beliefs.begin(), beliefs.end(), beliefs.begin());
  const double total = beliefs.back();
  for (double& belief : beliefs) belief /= total;
  return beliefs;
}

std::optional<NoisyBisection::Bracket> NoisyBisection::settled() const {
  const std::vector<double> slow = slow_probabilities();
  size_t fast = 0;
  for (size_t commit = 1; commit < commits_.size(); ++commit) {
    if (commits_[commit].is_skipped && commit + 1 < commits_.size()) continue;
    if (slow[commit] - slow[fast] >= kSettledBelief) return Bracket{fast, commit};
    fast = commit;
  }
  return std::nullopt;
}

size_t NoisyBisection::next() const {
  const std::vector<double> slow = slow_probabilities();
  size_t best = 0;
  double best_distance = HUGE_VAL;
  for (size_t commit = 1; commit + 1 < commits_.size(); ++commit) {
    const double distance = std::abs(slow[commit] - 0.5);
    if (commits_[commit].is_skipped || distance >= best_distance) continue;
    best = commit;
    best_distance = distance;
  }
  return best;
}

}  // namespace dyno
