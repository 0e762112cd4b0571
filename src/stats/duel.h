#pragma once

#include <functional>
#include <optional>
#include <vector>

namespace dyno {

// Measures a candidate against a baseline in interleaved pairs. The samples that won a race flatter
// its winner (selection bias), so the winner is confirmed in a duel, on fresh samples.
class Duel {
 public:
  // Takes one sample for the pair of this number, counted from 0. It returns nothing on failure.
  using Sample = std::function<std::optional<double>(int pair)>;

  // Adds pairs for as long as `wants_pair(pairs())`. A failed sample ends the duel. If a sample
  // throws, the earlier ones are kept.
  void run(const Sample& baseline, const Sample& candidate,
           const std::function<bool(int pairs)>& wants_pair);

  // The number of complete pairs.
  int pairs() const;
  const std::vector<double>& baseline() const { return baseline_; }
  const std::vector<double>& candidate() const { return candidate_; }
  // The candidate's sample over the baseline's, for each complete pair.
  std::vector<double> ratios() const;

 private:
  std::vector<double> baseline_;
  std::vector<double> candidate_;
};

}  // namespace dyno
