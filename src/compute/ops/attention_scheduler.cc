#include "compute/ops/attention_scheduler.h"

#include <algorithm>
#include <cmath>

#include "base/arithmetic.h"

namespace dyno::cpu {
namespace {

// A merge of this many floats takes a few microseconds, which is worth a task.
constexpr int kMergeFloats = 16384;

// One query row's attention over each range of positions. The parts are `stride_rows` apart.
struct PartialResults {
  const float* outputs;
  const float* log2_sums;
  int count;
  int64_t stride_rows;
};

// Each part is weighted by its share of the softmax denominator.
void merge_row(const RowKernels& kernels, const PartialResults& parts, int size, float* output) {
  const auto log2_sum = [&](int part) { return parts.log2_sums[part * parts.stride_rows]; };
  float largest = -HUGE_VALF;
  for (int part = 0; part < parts.count; ++part) largest = std::max(largest, log2_sum(part));
  std::fill_n(output, size, 0.0F);
  if (largest == -HUGE_VALF) return;
  float total = 0;
  for (int part = 0; part < parts.count; ++part) total += std::exp2(log2_sum(part) - largest);
  for (int part = 0; part < parts.count; ++part) {
    kernels.add_scaled(output, parts.outputs + part * parts.stride_rows * size,
                       std::exp2(log2_sum(part) - largest) / total, size);
  }
}

}  // namespace

template <class Layout>
void AttentionScheduler<Layout>::clear() {
  tasks_.clear();
  partial_tasks_.clear();
  merges_.clear();
  partial_rows_ = 0;
}

template <class Layout>
void AttentionScheduler<Layout>::add(const Task& whole, AttentionSplit split) {
  const int task_tokens = divide_up(kAttentionTaskRows, Layout::group(whole));
  const bool by_positions = split.parts > 1 && whole.tokens <= task_tokens;
  const int task_heads = by_positions ? split.kv_heads : 1;
  for (int head = 0; head < Layout::kv_heads(whole); head += task_heads) {
    Task of_heads = whole;
    Layout::select_kv_heads(of_heads, head, task_heads);
    if (by_positions) {
      add_by_positions(of_heads, split.parts);
    } else {
      add_by_tokens(of_heads, split.task_tokens == 0 ? task_tokens : split.task_tokens);
    }
  }
}

// Later tokens attend to more positions. They go first, which leaves the short tasks for the end.
template <class Layout>
void AttentionScheduler<Layout>::add_by_tokens(const Task& whole, int task_tokens) {
  for (int first = round_up(whole.tokens, task_tokens) - task_tokens; first >= 0;
       first -= task_tokens) {
    Task& task = tasks_.emplace_back(whole);
    task.tokens = std::min(task_tokens, whole.tokens - first);
    task.queries += first * task.query_stride;
    task.outputs += first * task.output_stride;
    Layout::advance_visibility(task, first);
  }
}

template <class Layout>
void AttentionScheduler<Layout>::add_by_positions(const Task& whole, int parts) {
  const int64_t blocks = divide_up(whole.end - whole.begin, kCacheBlockPositions);
  const auto border = [&](int part) {
    return whole.begin + static_cast<int>(blocks * part / parts) * kCacheBlockPositions;
  };
  for (int part = 0; part < parts; ++part) {
    partial_tasks_.push_back(tasks_.size());
    Task& task = tasks_.emplace_back(whole);
    task.begin = border(part);
    task.end = std::min(whole.end, border(part + 1));
    if (part > 0) task.sinks = nullptr;  // A sink must enter the denominator only once.
  }
  const int heads = Layout::kv_heads(whole) * Layout::group(whole);
  const int64_t part_rows = int64_t{whole.tokens} * heads;
  const int size = Layout::value_size(whole);
  const int merge_heads = divide_up(kMergeFloats, parts * size);
  const int merge_tokens = std::max(1, merge_heads / heads);
  for (int token = 0; token < whole.tokens; token += merge_tokens) {
    for (int head = 0; head < heads; head += merge_heads) {
      merges_.push_back({whole.outputs + token * whole.output_stride + int64_t{head} * size,
                         whole.output_stride, std::min(merge_tokens, whole.tokens - token),
                         std::min(merge_heads, heads - head), parts,
                         partial_rows_ + int64_t{token} * heads + head, part_rows});
    }
  }
  partial_rows_ += parts * part_rows;
}

// This waits until all tasks are known, because growing the buffers moves them.
template <class Layout>
void AttentionScheduler<Layout>::redirect_partial_outputs(int64_t value_size) {
  if (partial_tasks_.empty()) return;
  partial_log2_sums_.resize(static_cast<size_t>(partial_rows_));
  partial_outputs_.resize(static_cast<size_t>(partial_rows_ * value_size));
  int64_t row = 0;
  for (const size_t index : partial_tasks_) {
    Task& task = tasks_[index];
    const int64_t heads = int64_t{Layout::kv_heads(task)} * Layout::group(task);
    task.outputs = &partial_outputs_[row * value_size];
    task.output_stride = heads * value_size;
    task.log2_sums = &partial_log2_sums_[row];
    row += task.tokens * heads;
  }
}

template <class Layout>
void AttentionScheduler<Layout>::run(const typename Layout::Kernels& kernels) {
  if (tasks_.empty()) return;
  const int value_size = Layout::value_size(tasks_.front());
  redirect_partial_outputs(value_size);
  workers_.reserve_scratch(Layout::scratch_bytes(kernels, tasks_));
  workers_.pool().for_each(std::ssize(tasks_), [&](int64_t index, int thread) {
    Task task = tasks_[index];
    task.scratch = workers_.scratch(thread);
    kernels.attend(task);
  });
  if (merges_.empty()) return;
  workers_.pool().for_each(std::ssize(merges_), [&](int64_t index, int /*thread*/) {
    merge(merges_[index], value_size);
  });
}

template <class Layout>
void AttentionScheduler<Layout>::merge(const Merge& job, int value_size) const {
  for (int64_t token = 0; token < job.tokens; ++token) {
    for (int64_t head = 0; head < job.heads; ++head) {
      const int64_t row = job.first_row + token * job.heads + head;
      merge_row(
          workers_.kernels().row,
          {&partial_outputs_[row * value_size], &partial_log2_sums_[row], job.parts, job.part_rows},
          value_size, job.outputs + token * job.output_stride + head * value_size);
    }
  }
}

template class AttentionScheduler<PagedLayout>;
template class AttentionScheduler<StridedLayout>;

}  // namespace dyno::cpu
