#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "stats/comparison.h"

// Finds where a slowdown starts in a line of commits, from noisy timings. There is no clock in
// here. docs/bisect.md gives the reasoning.
namespace dyno {

// Compares two builds on as few rounds as settle whether the second is slower.
class SlowdownCheck {
 public:
  static constexpr int kFirstLook = 10;
  static constexpr int kLooks = 6;  // Each look is at twice the rounds of the one before.

  // `tests` is the number of tests that are checked together.
  SlowdownCheck(double threshold, int tests) : threshold_(threshold), tests_(tests) {}

  // Judges each round's ratio of speeds. The verdict is slower if the interval lies below 1, and
  // same or faster if it rules out a slowdown of the threshold. Alpha is divided among all looks.
  Comparison judge(const std::vector<double>& ratios) const;
  // Whether a verdict may be taken after this many rounds.
  static bool is_look(size_t rounds);
  static bool is_last_look(size_t rounds) { return rounds >= kFirstLook << (kLooks - 1); }

 private:
  double threshold_;
  int tests_;
};

// One round's speeds of a commit and of both ends.
struct ThreeSpeeds {
  double good;
  double candidate;
  double bad;
};

// Returns the logarithm of the odds that these rounds give for a commit being as slow as the bad
// end, against as fast as the good one. `end_ratios` are all the rounds so far of bad over good,
// which show the size of the slowdown and of the noise.
double evidence_of_slowness(const std::vector<ThreeSpeeds>& rounds,
                            const std::vector<double>& end_ratios);

// The belief about which commit is the first slow one. Commit 0 is the good end, and the last is
// the bad one. Unlike a binary search, it recovers from a step that went the wrong way.
class NoisyBisection {
 public:
  // The first slow commit is after `fast`, up to and including `slow`. Those between them were
  // skipped.
  struct Bracket {
    size_t fast;
    size_t slow;

    bool operator==(const Bracket&) const = default;
  };

  explicit NoisyBisection(size_t commits) : commits_(commits) {}

  void set_evidence(size_t commit, double evidence) { commits_.at(commit).evidence = evidence; }
  void skip(size_t commit) { commits_.at(commit).is_skipped = true; }
  // Records that a bracket's ends did not differ when they were compared directly.
  void refute(const Bracket& bracket);

  // Gives the bracket that has 95% of the belief, if one has.
  std::optional<Bracket> settled() const;
  // Gives the commit that is nearest to being as likely slow as fast. Call it only while unsettled.
  size_t next() const;

 private:
  struct Commit {
    double evidence = 0;
    bool is_skipped = false;
    bool is_refuted = false;
  };

  // Returns, for each commit, the probability that it is slow.
  std::vector<double> slow_probabilities() const;

  std::vector<Commit> commits_;
};

}  // namespace dyno
