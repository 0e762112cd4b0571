#include "measure/hang_limit.h"

#include <algorithm>
#include <cmath>

namespace dyno {
namespace {

// With a budget, a process has this long, plus twice the budget.
constexpr double kBudgetedStartSeconds = 5;
// Without a budget, a process has this long to start, plus a time that follows from its work.
constexpr double kUnbudgetedStartSeconds = 60;
constexpr double kSlowestLoadBytesPerSecond = 50e6;
// A model of unknown size has this long to load.
constexpr double kUnknownLoadingSeconds = 60;
// A model of unknown size is assumed to have about five billion active parameters.
constexpr double kUnknownOperationsPerToken = 1e10;
// A process may be this much slower for its work than its precedent was, because attention at depth
// can be many times slower than the same arithmetic in a short test.
constexpr double kMaxSlowdown = 20;

}  // namespace

HangLimit::HangLimit(const GgufModel* model, TensorType kv_type,
                     std::optional<double> budget_seconds)
    : loading_seconds_(model == nullptr ? kUnknownLoadingSeconds
                                        : static_cast<double>(model->weight_bytes()) /
                                              kSlowestLoadBytesPerSecond),
      budget_seconds_(budget_seconds) {
  if (model != nullptr) cost_.emplace(*model, kv_type);
}

double allowed_start_seconds(std::optional<double> budget_seconds) {
  return budget_seconds ? kBudgetedStartSeconds + 2 * *budget_seconds : kUnbudgetedStartSeconds;
}

HangLimit::Operations HangLimit::operations_of(const Workload& workload) const {
  const auto count = [](const Work& work) {
    return work.float_operations + work.integer_operations;
  };
  Operations operations;
  for (const SpeedTest& test : workload.tests()) {
    // The KV cache is filled to the test's depth, and a prompt runs twice, once as a warm-up.
    const int prompt_tokens = test.depth + (test.is_prefill() ? 2 * test.tokens : 1);
    operations.prefill += test.parallel * (cost_ ? count(cost_->forward(prompt_tokens, 0))
                                                 : prompt_tokens * kUnknownOperationsPerToken);
    if (test.is_prefill()) continue;
    operations.decode +=
        (cost_ ? count(cost_->decode_step(test.tokens, test.depth)) : kUnknownOperationsPerToken) *
        test.tokens * test.parallel;
  }
  return operations;
}

double HangLimit::seconds_for(const Workload& workload, const Precedent* precedent) const {
  double working_seconds = 0;
  if (!budget_seconds_) {
    const Operations now = operations_of(workload);
    working_seconds = (now.prefill + now.decode) / kSlowestOperationsPerSecond;
    if (precedent != nullptr) {
      const Operations before = operations_of(precedent->workload);
      const double growth = std::max({1.0, now.prefill / std::max(1.0, before.prefill),
                                      now.decode / std::max(1.0, before.decode)});
      working_seconds = kMaxSlowdown * growth * precedent->seconds;
    }
  }
  return std::ceil(start_seconds() + loading_seconds_ + working_seconds);
}

}  // namespace dyno
