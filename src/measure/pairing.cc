#include "measure/pairing.h"

#include <algorithm>
#include <functional>
#include <numeric>
#include <set>

#include "base/error.h"
#include "base/text.h"

namespace dyno {
namespace {

class PairingRule {
 public:
  PairingRule(const std::vector<Participant>& participants, const PairingPolicy& policy)
      : participants_(participants), policy_(policy), precedence_(participants.size()) {
    require_distinct_labels();
    std::iota(precedence_.begin(), precedence_.end(), 0);
    if (policy.prefers_llama_cpp) {
      std::stable_partition(precedence_.begin(), precedence_.end(), [&](size_t index) {
        return participants[index].spec.capabilities().can_load_plugin;
      });
    }
    for (size_t index = 0; index < participants.size(); ++index) {
      if (participants[index].role == Role::kSavedBaseline) saved_ = index;
    }
    if (policy.against) against_ = resolve_against(*policy.against);
  }

  Baselines baselines_of(size_t candidate) const {
    const Participant& subject = participants_[candidate];
    if (const std::optional<size_t> plain = find(subject.plain_twin)) {
      return {{*plain, role_within_kind(*plain)}};
    }
    Baselines baselines;
    if (against_) {
      // A twin is compared with its plain twin already, and one verdict for a pair is enough.
      if (candidate == *against_ || participants_[*against_].plain_twin == subject.label) return {};
      baselines.push_back({*against_, is_same_kind(candidate, *against_)
                                          ? role_within_kind(*against_)
                                          : PairingRole::kAdvisory});
    }
    const auto offer = [&](size_t baseline, PairingRole role) {
      baselines.push_back({baseline, baselines.empty() ? role : PairingRole::kAdvisory});
    };
    const std::vector<size_t> earlier = plain_subjects_before(candidate);
    for (const size_t other : earlier) {
      if (is_same_kind(candidate, other)) offer(other, role_within_kind(other));
    }
    for (const size_t other : earlier) {
      if (policy_.across_kinds && !is_same_kind(candidate, other)) {
        offer(other, *policy_.across_kinds);
      }
    }
    return baselines;
  }

 private:
  void require_distinct_labels() const {
    std::set<std::string> seen;
    for (const Participant& participant : participants_) {
      if (seen.insert(participant.label).second) continue;
      throw UsageError("two backends have the label '{}'. Give each its own, as in NAME:=cpu.",
                       participant.label);
    }
  }

  std::optional<size_t> find(const std::string& label) const {
    for (size_t index = 0; index < participants_.size(); ++index) {
      if (participants_[index].label == label) return index;
    }
    return std::nullopt;
  }

  size_t resolve_against(const std::string& label) const {
    const std::optional<size_t> found = find(label);
    if (!found) {
      std::vector<std::string> labels(participants_.size());
      std::transform(participants_.begin(), participants_.end(), labels.begin(),
                     std::mem_fn(&Participant::label));
      throw UsageError("--against names '{}', but this run's backends are: {}.", label,
                       join(labels, ", "));
    }
    if (participants_.size() == 1) {
      throw UsageError("--against needs a second backend to compare. Add one with --backend.");
    }
    if (saved_ && saved_ != found) {
      throw UsageError(
          "--compare sets our engine against its saved baseline, so --against cannot name another. "
          "Drop one of them.");
    }
    return *found;
  }

  bool is_same_kind(size_t left, size_t right) const {
    return participants_[left].spec.kind == participants_[right].spec.kind;
  }

  // Beside a saved baseline, --compare is about our engine alone.
  PairingRole role_within_kind(size_t baseline) const {
    return !saved_ || saved_ == baseline ? PairingRole::kGating : PairingRole::kPrimary;
  }

  std::vector<size_t> plain_subjects_before(size_t candidate) const {
    std::vector<size_t> earlier(precedence_.begin(),
                                std::find(precedence_.begin(), precedence_.end(), candidate));
    std::erase_if(earlier, [&](size_t other) {
      return other == against_ || !participants_[other].plain_twin.empty();
    });
    return earlier;
  }

  const std::vector<Participant>& participants_;
  const PairingPolicy& policy_;
  // A subject can be a baseline only to those after it here, so the pairings have no cycle.
  std::vector<size_t> precedence_;
  std::optional<size_t> saved_;
  std::optional<size_t> against_;
};

}  // namespace

std::vector<std::string> labels_of(const std::vector<BackendSpec>& specs) {
  std::vector<std::string> unlabelled;
  for (const BackendSpec& spec : specs) {
    if (spec.label.empty()) unlabelled.push_back(spec.name());
  }
  unlabelled = numbered_where_repeated(unlabelled);
  std::vector<std::string> labels;
  labels.reserve(specs.size());
  auto next = unlabelled.begin();
  for (const BackendSpec& spec : specs) labels.push_back(spec.label.empty() ? *next++ : spec.label);
  return labels;
}

std::vector<Baselines> pair_up(const std::vector<Participant>& participants,
                               const PairingPolicy& policy) {
  const PairingRule rule(participants, policy);
  std::vector<Baselines> baselines(participants.size());
  for (size_t index = 0; index < participants.size(); ++index) {
    baselines[index] = rule.baselines_of(index);
  }
  return baselines;
}

}  // namespace dyno
