#include "plugin/matmuls.h"

#include <algorithm>

#include "base/error.h"

namespace dyno::plugin {
namespace {

// Counted through all the matrices of the tensor's owner.
int64_t first_row_of(const ggml_tensor& weights, int64_t third, int64_t fourth) {
  return static_cast<int64_t>((weights.view_offs + third * weights.nb[2] + fourth * weights.nb[3]) /
                              weights.nb[1]);
}

// A view of repacked weights must take whole rows, from the start of a tile.
bool keeps_tiles(const ggml_tensor& view, const ggml_tensor& owner) {
  const size_t row_bytes = owner.nb[1];
  if (view.type != owner.type || view.ne[0] != owner.ne[0] || view.nb[0] != owner.nb[0] ||
      view.nb[1] != row_bytes || view.view_offs % row_bytes != 0 || view.nb[2] % row_bytes != 0 ||
      view.nb[3] % row_bytes != 0) {
    return false;
  }
  for (int64_t index = 0; index < view.ne[2] * view.ne[3]; ++index) {
    const int64_t row = first_row_of(view, index % view.ne[2], index / view.ne[2]) % owner.ne[1];
    if (row % kTileRows != 0 || row + view.ne[1] > owner.ne[1]) return false;
  }
  return true;
}

}  // namespace

bool can_multiply(const ggml_tensor& node, const KernelSet& kernels) {
  if (node.op != GGML_OP_MUL_MAT && node.op != GGML_OP_MUL_MAT_ID) return false;
  const ggml_tensor& weights = *node.src[0];
  const ggml_tensor& input = *node.src[1];
  const bool has_unknown_source = node.src[node.op == GGML_OP_MUL_MAT ? 2 : 3] != nullptr;
  return is_repacked(owner_of(weights), kernels) &&
         (weights.view_src == nullptr || keeps_tiles(weights, *weights.view_src)) &&
         input.type == GGML_TYPE_F32 && input.nb[0] == sizeof(float) &&
         node.type == GGML_TYPE_F32 && ggml_is_contiguous(&node) && !has_unknown_source;
}

bool share_input(const ggml_tensor& first, const ggml_tensor& second) {
  return first.op == second.op && first.src[1] == second.src[1] && first.src[2] == second.src[2];
}

void Matmuls::run(std::span<const ggml_tensor* const> nodes, const cpu::CpuPlan& plan) {
  const ggml_tensor& input = *nodes.front()->src[1];
  input_rows_.clear();
  for (int64_t matrix = 0; matrix < input.ne[2] * input.ne[3]; ++matrix) {
    const uint8_t* first = static_cast<const uint8_t*>(input.data) +
                           matrix % input.ne[2] * input.nb[2] + matrix / input.ne[2] * input.nb[3];
    for (int64_t row = 0; row < input.ne[1]; ++row) {
      input_rows_.push_back(reinterpret_cast<const float*>(first + row * input.nb[1]));
    }
  }
  inputs_.reset(input_rows_);
  batch_.forget();  // A run that found no memory left products of those slices.
  slices_.clear();
  if (nodes.front()->op == GGML_OP_MUL_MAT) {
    for (const ggml_tensor* node : nodes) add_dense(*node);
  } else {
    sort_by_expert(*nodes.front());
    // Products point into these two, so they must not move.
    turn_inputs_.clear();
    turn_outputs_.clear();
    turn_inputs_.reserve(turns_.size() * nodes.size());
    turn_outputs_.reserve(turns_.size() * nodes.size());
    for (const ggml_tensor* node : nodes) add_experts(*node, plan);
  }
  batch_.run(plan);
}

const cpu::PackedMatrix& Matmuls::slice(const ggml_tensor& weights, int64_t third, int64_t fourth) {
  const cpu::PackedMatrix& whole = static_cast<const Weight*>(owner_of(weights).extra)->matrix;
  const int64_t row = first_row_of(weights, third, fourth);
  cpu::PackedMatrix& part = slices_.emplace_back(whole);
  part.data = whole.from(static_cast<int>(row / whole.rows), static_cast<int>(row % whole.rows));
  part.rows = static_cast<int>(weights.ne[1]);
  part.tiles = divide_up(part.rows, kTileRows);
  part.experts = 1;
  return part;
}

// Each matrix of the weights serves a run of the input's matrices.
void Matmuls::add_dense(const ggml_tensor& node) {
  const ggml_tensor& weights = *node.src[0];
  const bool is_single = weights.ne[2] * weights.ne[3] == 1;
  const int64_t tokens = is_single ? ggml_nrows(&node) : node.ne[1] * (node.ne[2] / weights.ne[2]);
  for (int64_t first = 0; first < ggml_nrows(&node); first += tokens) {
    const int64_t index = first / tokens;
    const cpu::PackedMatrix& matrix =
        slice(weights, index % weights.ne[2], index / weights.ne[2] / (node.ne[3] / weights.ne[3]));
    batch_.add({.weights = {&matrix, inputs_.rows_for(matrix) + first},
                .tokens = static_cast<int>(tokens),
                .outputs = static_cast<float*>(node.data) + first * node.ne[0]});
  }
}

void Matmuls::sort_by_expert(const ggml_tensor& node) {
  const ggml_tensor& ids = *node.src[2];
  const int64_t inputs_per_token = node.src[1]->ne[1];
  turns_.clear();
  for (int64_t token = 0; token < ids.ne[1]; ++token) {
    for (int64_t turn = 0; turn < ids.ne[0]; ++turn) {
      const int32_t expert = *reinterpret_cast<const int32_t*>(
          static_cast<const uint8_t*>(ids.data) + token * ids.nb[1] + turn * ids.nb[0]);
      if (expert >= node.src[0]->ne[2]) {
        throw Error("{} has no expert {}", node.src[0]->name, expert);
      }
      turns_.push_back(
          {expert, token * inputs_per_token + turn % inputs_per_token, token * ids.ne[0] + turn});
    }
  }
  std::sort(turns_.begin(), turns_.end(), [](const Turn& left, const Turn& right) {
    return std::pair(left.expert, left.output_row) < std::pair(right.expert, right.output_row);
  });
}

void Matmuls::add_experts(const ggml_tensor& node, const cpu::CpuPlan& plan) {
  const auto output_of = [&](const Turn& turn) {
    return static_cast<float*>(node.data) + turn.output_row * node.ne[0];
  };
  for (auto turn = turns_.begin(); turn != turns_.end();) {
    const int expert = turn->expert;
    if (expert < 0) {  // ggml's mark for a turn that is skipped.
      std::fill_n(output_of(*turn++), node.ne[0], 0.0F);
      continue;
    }
    const cpu::PackedMatrix& matrix = slice(*node.src[0], expert, 0);
    const uint8_t* const* prepared = inputs_.rows_for(matrix);
    const size_t first = turn_inputs_.size();
    do {
      turn_inputs_.push_back(prepared[turn->input_row]);
      turn_outputs_.push_back(output_of(*turn++));
    } while (plan.groups_by_expert && turn != turns_.end() && turn->expert == expert);
    batch_.add({.weights = {&matrix, &turn_inputs_[first]},
                .tokens = static_cast<int>(turn_inputs_.size() - first),
                .scattered_outputs = &turn_outputs_[first]});
  }
}

}  // namespace dyno::plugin
