#pragma once

#include <algorithm>
#include <span>
#include <vector>

#include "compute/ops/packed_matrix.h"
#include "compute/ops/plans.h"

namespace dyno::cpu {

// What one call of a kernel multiplies.
struct MatmulPart {
  int matmul;  // This is its index in the batch.
  int node;
  int first_row;
  int rows;
  int first_token;
  int tokens;
  // These two mean the same as in MatmulTask. `end_column` is 0 unless tiles may be cut.
  int first_column = 0;
  int end_column = 0;
  int64_t task = 0;
  int64_t first_slice = 0;  // If the part has only some columns, its tile begins at this slice.
  int64_t end_slice = 0;    // It is 0 if the part has them all.
};

// Divides a batch of matmuls into tasks of equal cost, each on the NUMA node that holds its rows.
//
// A node's work is one line of tiles. Where there are many for each thread, tasks end between
// tiles. Otherwise each tile is a run of slices, of its columns in a GEMV or of its tokens in a
// GEMM, and tasks end between slices (as in Stream-K). Those ends depend only on the shapes and the
// threads, so every run adds its partial sums in the same order.
class MatmulDivision {
 public:
  // A matmul of more tokens than this is not cut between columns.
  static constexpr int kMaxColumnCutTokens = 8;

  struct Shape {
    const PackedMatrix* matrix;
    const PackedMatrix* up;  // It may be null.
    int expert;
    int tokens;
    int streamed_tokens;
  };

  void divide(std::span<const Shape> shapes, const ThreadLayout& layout, const CpuPlan& plan);

  // Lists each node's first task, and then the number of tasks.
  std::span<const int64_t> first_tasks() const { return first_tasks_; }
  bool cuts_columns() const { return cuts_columns_; }

  // Calls visit(MatmulPart) for these tasks, which are all of one node. Where tiles are whole,
  // adjacent tasks run as one, so that their streams are long.
  template <class Visit>
  void for_each_part(int64_t first_task, int64_t end_task, const Visit& visit) const {
    const bool is_sliced = nodes_[node_of(first_task)].is_sliced;
    for (int64_t task = first_task; task < end_task;) {
      const int64_t next = is_sliced ? task + 1 : end_task;
      const int64_t end = first_slice_of(next);
      for (int64_t slice = first_slice_of(task); slice < end;) {
        MatmulPart part = take_part(slice, end, is_sliced);
        part.task = task;
        visit(part);
      }
      task = next;
    }
  }

  // `task` may be the number of tasks.
  int64_t first_slice_of(int64_t task) const;

 private:
  // The tiles of one matmul that one node holds, with one block of its tokens.
  struct Strip {
    int matmul;
    int node;
    int first_row;
    int rows;
    int tiles;
    int columns;
    int first_token;
    int tokens;
    double tile_cost;
    double first_cost;
    int slice_columns = 0;  // If this is 0, the slices are of tokens.
    int slices = 1;         // Each tile has this many.
    int64_t first_slice = 0;
  };

  struct Node {
    size_t first_strip;
    size_t end_strip;
    double cost;
    int64_t first_slice;
    bool is_sliced;
  };

  void add_strips(std::span<const Shape> shapes, const ThreadLayout& layout, int node,
                  const CpuPlan& plan);
  // Returns the cost of the smallest task that is still efficient.
  double slice(Strip& strip, const Shape& shape, bool has_slow_threads);
  int64_t count_tasks(std::span<const Shape> shapes, const ThreadLayout& layout, int node,
                      const CpuPlan& plan);
  int node_of(int64_t task) const;
  // Returns the part that begins at `slice` and ends by `end`, and moves `slice` past it.
  MatmulPart take_part(int64_t& slice, int64_t end, bool is_sliced) const;

  std::vector<Strip> strips_;
  std::vector<Node> nodes_;
  std::vector<int64_t> first_tasks_;
  int64_t slices_ = 0;
  bool cuts_columns_ = false;
};

}  // namespace dyno::cpu
