#pragma once

#include <vector>

#include "compute/ops/attention_layouts.h"
#include "compute/ops/workers.h"

namespace dyno::cpu {

// Divides the attention of one layer into tasks, and runs them on the thread pool. The engine uses
// it with PagedLayout, and the plug-in with StridedLayout.
//
// Prefill has many tokens, and is divided by KV head and token. Decode has too few, so its KV cache
// is cut into ranges of positions (split-KV), and a second pass merges the partial softmaxes.
template <class Layout>
class AttentionScheduler {
 public:
  using Task = typename Layout::Task;

  explicit AttentionScheduler(Workers& workers) : workers_(workers) {}

  // Starts a step. Memory is kept, so a step no larger than an earlier one allocates nothing.
  void clear();

  // Adds the tasks for `whole`, which covers all of one sequence's tokens and positions. Everything
  // added in one step must have the same head sizes.
  void add(const Task& whole, AttentionSplit split);

  void run(const typename Layout::Kernels& kernels);

 private:
  // Combines the partial results of some tokens into their outputs.
  struct Merge {
    float* outputs;
    int64_t output_stride;
    int tokens;
    int heads;
    int parts;
    int64_t first_row;  // The row of the partial results at which the first part begins.
    int64_t part_rows;  // The distance in rows from one part to the next.
  };

  void add_by_tokens(const Task& whole, int task_tokens);
  void add_by_positions(const Task& whole, int parts);
  void redirect_partial_outputs(int64_t value_size);
  void merge(const Merge& job, int value_size) const;

  Workers& workers_;
  std::vector<Task> tasks_;
  std::vector<size_t> partial_tasks_;  // These index the tasks that cover only some positions.
  std::vector<Merge> merges_;
  int64_t partial_rows_ = 0;
  std::vector<float> partial_outputs_;    // [partial task][token][head][value size]
  std::vector<float> partial_log2_sums_;  // [partial task][token][head]
};

extern template class AttentionScheduler<PagedLayout>;
extern template class AttentionScheduler<StridedLayout>;

}  // namespace dyno::cpu
