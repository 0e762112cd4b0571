#include "stats/duel.h"

#include <algorithm>
#include <array>

#include "stats/interleave.h"

namespace dyno {

void Duel::run(const Sample& baseline, const Sample& candidate,
               const std::function<bool(int pairs)>& wants_pair) {
  struct Side {
    const Sample& sample;
    std::vector<double>& samples;
  };
  const std::array sides{Side{baseline, baseline_}, Side{candidate, candidate_}};
  bool has_failed = false;
  interleave(
      sides, [&](int pair) { return !has_failed && wants_pair(pair); },
      [&](const Side& side, int pair) {
        if (has_failed) return;
        const std::optional<double> value = side.sample(pair);
        if (value) side.samples.push_back(*value);
        has_failed = !value;
      });
}

int Duel::pairs() const {
  return static_cast<int>(std::min(baseline_.size(), candidate_.size()));
}

std::vector<double> Duel::ratios() const {
  std::vector<double> ratios(static_cast<size_t>(pairs()));
  for (size_t pair = 0; pair < ratios.size(); ++pair) {
    ratios[pair] = candidate_[pair] / baseline_[pair];
  }
  return ratios;
}

}  // namespace dyno
