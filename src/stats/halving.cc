#include "stats/halving.h"

#include <algorithm>

#include "stats/interleave.h"
#include "stats/statistics.h"

namespace dyno {
namespace {

class Halving {
 public:
  Halving(size_t count, const HalvingRule& rule, const HalvingCalls<size_t>& calls)
      : rule_(rule), calls_(calls) {
    for (size_t index = 0; index < count; ++index) field_.push_back({index});
  }

  std::vector<size_t> run() {
    while (field_.size() > (rounds_ == 0 ? 0 : 1) && rounds_ < rule_.max_rounds) {
      if (rule_.allows_round && !rule_.allows_round(rounds_, field_.size())) {
        if (rounds_in_stage_ == 0 || rounds_ < rule_.min_rounds || !rule_.rounds_in_stage) break;
        end_stage();
        continue;
      }
      if (!run_round()) break;
      if (rounds_ >= rule_.min_rounds) drop_slow_candidates();
    }
    std::vector<size_t> indices(field_.size());
    std::transform(field_.begin(), field_.end(), indices.begin(), std::mem_fn(&Entry::index));
    return indices;
  }

 private:
  struct Entry {
    size_t index;
    std::optional<double> latest_time{};
    std::vector<double> relative_times{};  // Each is a time over its round's median.
    double score = 0;
  };

  // Leaves the field ranked. It returns false if the race had to stop in the middle of the round.
  bool run_round() {
    bool has_stopped = false;
    interleave_round(field_, rounds_, [&](Entry& entry) {
      has_stopped = has_stopped || (rule_.must_stop && rule_.must_stop());
      if (!has_stopped) entry.latest_time = calls_.time(entry.index);
    });
    if (has_stopped) return false;
    ++rounds_;
    ++rounds_in_stage_;
    std::erase_if(field_, [](const Entry& entry) { return !entry.latest_time; });
    if (!field_.empty()) rank();
    return true;
  }

  void rank() {
    std::vector<double> times(field_.size());
    std::transform(field_.begin(), field_.end(), times.begin(),
                   [](const Entry& entry) { return entry.latest_time.value(); });
    const double typical = median(times);
    for (size_t place = 0; place < field_.size(); ++place) {
      std::vector<double>& own = field_[place].relative_times;
      own.push_back(times[place] / typical);
      const bool takes_minimum = rule_.score == HalvingScore::kAllStages && own.size() <= 2;
      field_[place].score = quantile(own, takes_minimum ? 0 : 0.5);
    }
    std::stable_sort(field_.begin(), field_.end(), [](const Entry& left, const Entry& right) {
      return left.score < right.score;
    });
  }

  void drop_slow_candidates() {
    while (field_.size() > 1 && field_.back().score > rule_.hopeless_ratio * field_.front().score) {
      field_.pop_back();
    }
    if (rule_.rounds_in_stage && rounds_in_stage_ >= rule_.rounds_in_stage(stage_)) end_stage();
    rescale();
  }

  void end_stage() {
    announce_stage();
    const size_t survivors = std::max(rule_.finalists, (field_.size() + 1) / 2);
    while (field_.size() > survivors) field_.pop_back();
    ++stage_;
    rounds_in_stage_ = 0;
    announce_stage();
    if (rule_.score == HalvingScore::kAllStages) return;
    for (Entry& entry : field_) entry.relative_times.clear();
  }

  void announce_stage() const {
    if (!calls_.on_stage) return;
    for (const Entry& entry : field_) calls_.on_stage(entry.index, stage_);
  }

  // Earlier times were relative to a larger and slower field. This makes them relative to the
  // median of the candidates that are left, as the next round's will be.
  void rescale() {
    if (field_.empty()) return;
    const size_t count = field_.size();
    const double middle = (field_[(count - 1) / 2].score + field_[count / 2].score) / 2;
    for (Entry& entry : field_) {
      for (double& time : entry.relative_times) time /= middle;
    }
  }

  const HalvingRule& rule_;
  const HalvingCalls<size_t>& calls_;
  std::vector<Entry> field_;
  int rounds_ = 0;
  int stage_ = 1;
  int rounds_in_stage_ = 0;
};

}  // namespace

std::vector<size_t> halve_indices(size_t count, const HalvingRule& rule,
                                  const HalvingCalls<size_t>& calls) {
  return Halving(count, rule, calls).run();
}

}  // namespace dyno
