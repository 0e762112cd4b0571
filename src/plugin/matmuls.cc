#include "plugin/matmuls.h"

#include <algorithm>

#include "base/error.h"

namespace dyno::plugin {
namespace {

// Returns the first row of one matrix of `weights`, counted through all the matrices of the tensor
// that owns the memory. `third` and `fourth` index ggml's dimensions 2 and 3.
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
  batch_.forget();  // A run that ran out of memory may have left matmuls that point into `slices_`.
  slices_.clear();
  if (nodes.front()->op == GGML_OP_MUL_MAT) {
    for (const ggml_tensor* node : nodes) add_dense(*node);
  } else {
    assign_experts(*nodes.front());
    // The batch points into these arrays, so they get their full size before anything is added.
    const auto slots = static_cast<size_t>(scheduler_.slots());
    slot_inputs_.resize(slots * nodes.size());
    slot_outputs_.resize(slots * nodes.size());
    for (size_t index = 0; index < nodes.size(); ++index) {
      add_experts(*nodes[index], index * slots, plan);
    }
  }
  batch_.run(plan);
}

cpu::PackedMatrix Matmuls::matrix_of_owner(const ggml_tensor& weights) const {
  const ggml_tensor& owner = owner_of(weights);
  if (owner.extra != nullptr) return static_cast<const Weight*>(owner.extra)->matrix;
  cpu::PackedMatrix in_place(shape_of(owner), kernels_, WeightLayout::kInPlace);
  in_place.data = static_cast<const uint8_t*>(owner.data);
  return in_place;
}

const cpu::PackedMatrix& Matmuls::slice(const ggml_tensor& weights, int64_t third, int64_t fourth) {
  const cpu::PackedMatrix whole = matrix_of_owner(weights);
  const int64_t row = first_row_of(weights, third, fourth);
  cpu::PackedMatrix& part = slices_.emplace_back(whole);
  part.data = whole.from(static_cast<int>(row / whole.rows), static_cast<int>(row % whole.rows));
  part.rows = static_cast<int>(weights.ne[1]);
  part.tiles = divide_up(part.rows, kTileRows);
  part.experts = 1;
  return part;
}

// ggml broadcasts: each weight matrix multiplies several consecutive matrices of the input.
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

void Matmuls::assign_experts(const ggml_tensor& node) {
  const ggml_tensor& ids = *node.src[2];
  const auto experts = static_cast<int>(node.src[0]->ne[2]);
  routes_.clear();
  for (int64_t token = 0; token < ids.ne[1]; ++token) {
    for (int64_t choice = 0; choice < ids.ne[0]; ++choice) {
      const int32_t expert = *reinterpret_cast<const int32_t*>(
          static_cast<const uint8_t*>(ids.data) + token * ids.nb[1] + choice * ids.nb[0]);
      if (expert >= experts) throw Error("{} has no expert {}", node.src[0]->name, expert);
      routes_.push_back(expert);
    }
  }
  scheduler_.assign(routes_, experts);
}

void Matmuls::add_experts(const ggml_tensor& node, size_t first, const cpu::CpuPlan& plan) {
  const ggml_tensor& weights = *node.src[0];
  const int64_t active = node.src[2]->ne[0];
  // A token has one input for all its experts (gate and up), or one for each of them (down).
  const int64_t inputs_per_token = node.src[1]->ne[1];
  const uint8_t* const* prepared = inputs_.rows_for(matrix_of_owner(weights));
  const auto input_of = [&](int64_t route) {
    return prepared[route / active * inputs_per_token + route % active % inputs_per_token];
  };
  const auto output_of = [&](int64_t route) {
    return static_cast<float*>(node.data) + route * node.ne[0];
  };
  scheduler_.arrange(slot_inputs_.data() + first, input_of);
  scheduler_.arrange(slot_outputs_.data() + first, output_of);
  // ggml marks a skipped route with a negative expert, and expects zeros as its output.
  for (int64_t route = 0; route < std::ssize(routes_); ++route) {
    if (routes_[route] < 0) std::fill_n(output_of(route), node.ne[0], 0.0F);
  }
  scheduler_.for_each_group(plan, [&](const cpu::ExpertGroup& group) {
    batch_.add(
        {.weights = {&slice(weights, group.expert, 0), &slot_inputs_[first + group.first_slot]},
         .tokens = group.tokens,
         .scattered_outputs = &slot_outputs_[first + group.first_slot]});
  });
}

}  // namespace dyno::plugin
