#pragma once

#include <type_traits>

#include "compute/kernels/cuda/experts.h"
#include "compute/kernels/cuda/slots.h"
#include "compute/kernels/cuda/unit.h"

namespace dyno::cuda {

// Returns the most blocks that fit on an SM without their threads spilling registers.
constexpr int resident_matmul_blocks(Codes codes, int tokens) {
  if (tokens > 1) return 3;
  if (codes == Codes::kGrid4) return 4;
  if (codes >= Codes::kBits6) return 5;
  return codes >= Codes::kBits2 ? 6 : 7;
}

// The GEMV kernel. A warp takes four rows, and its lanes take adjacent units of those rows. With
// integer codes it takes one token, and more go to the tile kernel.
//
// To saturate an H100's memory, each SM must have about 20 KB in flight. For one token, 20 to 28
// warps with at least 2 KB each have twice that. A launch takes as long as reading several
// megabytes, so the start of each row is prefetched while the earlier kernels are still running.
template <Codes OwnCodes, Scales OwnScales, int Tokens>
struct VectorMatmul
    : KernelBody<MatmulArguments, kVectorWarps * kLanes, resident_matmul_blocks(OwnCodes, Tokens)> {
  using Weights = Unit<OwnCodes, OwnScales>;
  using Arguments = MatmulArguments;
  using Sums = float[kWarpRows];
  static constexpr int kSharedBytes = kVectorWarps * Tokens * sizeof(Sums);
  // Each unit of weights needs this many 16-byte packets of activations.
  static constexpr int kInputPackets = Weights::kIsInteger ? 3 : Weights::kWeights / 4;

  static constexpr bool kHasOffsets = Weights::kHasCodeZero || Weights::kHasMinimum;
  using Group = BlockSlots<Tokens>;

  // The weights of one step, decoded once for all tokens.
  struct IntegerStep {
    uint32_t codes[kWarpRows][8];
    UnitScales scales[kWarpRows];

    DYNO_DEVICE void decode(int row, const Weights& weights, const RowLayout& layout) {
      DYNO_UNROLL
      for (int word = 0; word < 8; ++word) codes[row][word] = weights.four_codes(word, layout);
      scales[row] = weights.scales(layout);
    }

    DYNO_DEVICE void add(const Words* input, int unit, int units, Sums& sums) const {
      const Words halves[] = {input[unit], input[units + unit]};
      const InputScale own = reinterpret_cast<const InputScale*>(input)[2 * units + unit];
      DYNO_UNROLL
      for (int row = 0; row < kWarpRows; ++row) {
        int dots[2] = {};
        DYNO_UNROLL
        for (int word = 0; word < 8; ++word) {
          int& dot = dots[Weights::kHasTwoScales ? word / 4 : 0];
          dot = add_dot(codes[row][word], halves[word / 4].at[word % 4], dot);
        }
        const UnitScales& line = scales[row];
        float scaled = line.scales[0] * static_cast<float>(dots[0]);
        if constexpr (Weights::kHasTwoScales) {
          scaled += line.scales[1] * static_cast<float>(dots[1]);
        }
        if constexpr (kHasOffsets && Weights::kHasTwoScales) {
          sums[row] += line.offsets[0] * own.half_sums[0];
          sums[row] += line.offsets[1] * own.half_sums[1];
        } else if constexpr (kHasOffsets) {
          sums[row] += line.offsets[0] * own.sum;
        }
        sums[row] += scaled * own.scale;
      }
    }
  };

  struct FloatStep {
    float values[kWarpRows][Weights::kWeights];
    float scales[kWarpRows];

    DYNO_DEVICE void decode(int row, const Weights& weights, const RowLayout& layout) {
      DYNO_UNROLL
      for (int index = 0; index < Weights::kWeights; ++index) {
        values[row][index] = weights.value(index);
      }
      scales[row] = weights.scales(layout).scales[0];
    }

    DYNO_DEVICE void add(const Words* input, int unit, int /*units*/, Sums& sums) const {
      Sums dots = {};
      DYNO_UNROLL
      for (int packet = 0; packet < kInputPackets; ++packet) {
        const Floats four = reinterpret_cast<const Floats*>(input)[unit * kInputPackets + packet];
        DYNO_UNROLL
        for (int index = 0; index < 4 * kWarpRows; ++index) {
          dots[index / 4] += values[index / 4][4 * packet + index % 4] * four.at[index % 4];
        }
      }
      DYNO_UNROLL
      for (int row = 0; row < kWarpRows; ++row) sums[row] += scales[row] * dots[row];
    }
  };

  DYNO_DEVICE static void multiply(const Arguments& task, const Group& group, const uint8_t* rows,
                                   Sums (&sums)[Tokens]) {
    const RowLayout& layout = task.layout;
    int inputs[Tokens];
    DYNO_UNROLL
    for (int token = 0; token < Tokens; ++token) {
      inputs[token] =
          group.input_row(token < group.count ? token : 0) * kInputPackets * layout.units;
    }
    const int step = kLanes << task.split_shift;
    DYNO_UNROLL_BY(1)
    for (int unit = thread_index() & (step - 1); unit < layout.units; unit += step) {
      Weights weights[kWarpRows];
      DYNO_UNROLL
      for (int row = 0; row < kWarpRows; ++row) {
        weights[row].template load<Reuse::kNone>(rows + row * layout.bytes, layout, unit);
      }
      keep_loads_above();
      std::conditional_t<Weights::kIsInteger, IntegerStep, FloatStep> decoded;
      DYNO_UNROLL
      for (int row = 0; row < kWarpRows; ++row) decoded.decode(row, weights[row], layout);
      DYNO_UNROLL
      for (int token = 0; token < Tokens; ++token) {
        if (token > 0 && token >= group.count) break;
        decoded.add(static_cast<const Words*>(task.inputs) + inputs[token], unit, layout.units,
                    sums[token]);
      }
    }
  }

  // Lanes 8r to 8r + 7 get the sum of row r. Trading halves takes 6 shuffles, in place of 20.
  DYNO_DEVICE static float sum_rows(const Sums& sums) {
    const bool is_upper = (lane_index() & 16) != 0;
    const bool is_odd = (lane_index() & 8) != 0;
    const float even =
        (is_upper ? sums[2] : sums[0]) + shuffle_xor(is_upper ? sums[0] : sums[2], 16);
    const float odd =
        (is_upper ? sums[3] : sums[1]) + shuffle_xor(is_upper ? sums[1] : sums[3], 16);
    return sum_over_lanes<8>((is_odd ? odd : even) + shuffle_xor(is_odd ? even : odd, 8));
  }

  // The first of the warps that share rows calls this, with one lane for each token and row.
  DYNO_DEVICE static void write(const Arguments& task, const MatmulPart& part, const Group& group,
                                int first_row, const float* totals) {
    const int token = lane_index() / kWarpRows;
    const int row = first_row + lane_index() % kWarpRows;
    if (token >= group.count || row >= part.rows) return;
    float total = 0;
    for (int warp = 0; warp < 1 << task.split_shift; ++warp) {
      total += totals[warp * Tokens * kWarpRows + lane_index()];
    }
    RowWriter(part, group.expert, row).write(group.slot(token), total);
  }

  // The last of the blocks that hold a unit's gates and ups applies the activation, and quantizes
  // the unit for the down projection.
  DYNO_DEVICE static void finish_gate(const Arguments& task, int first_row) {
    const ByteRows& target = task.finish.gated;
    const int64_t slot = block_index().y;
    const int blocks = 2 * 32 / (kWarpRows * kVectorWarps) << task.split_shift;
    if (!is_last_block(task.counters + slot * target.units + first_row / 32, blocks) ||
        warp_index() > 0) {
      return;
    }
    const int row = first_row / 32 * 32 + lane_index();
    const int64_t place = slot * task.parts[0].rows + row;
    write_bytes<1>(target, slot, row,
                   {{gated(load_fresh(task.parts[0].outputs + place),
                           load_fresh(task.parts[1].outputs + place), task.finish.activation)}});
  }

  // The last of a router's blocks chooses the token's experts.
  DYNO_DEVICE static void finish_router(const Arguments& task) {
    if (is_last_block(task.counters + block_index().y, grid_size().x) && warp_index() == 0) {
      route_token(task.finish.route, block_index().y);
    }
  }

  DYNO_DEVICE static void run(const Arguments& task) {
    const int block = block_index().x;
    const MatmulPart& part = part_of_block(task, block);
    const int warp = (block - part.first_block) * kVectorWarps + warp_index();
    const int first_row = (warp >> task.split_shift) * kWarpRows;
    const bool leads = (warp & ((1 << task.split_shift) - 1)) == 0;
    const int64_t row_bytes = task.layout.bytes;
    if (task.prefetch_bytes > 0 && leads && first_row < part.rows) {
      for (int row = 0; row < kWarpRows; ++row) {
        prefetch(part.weights + (first_row + row) * row_bytes, task.prefetch_bytes);
      }
    }
    wait_for_earlier_kernels();
    allow_next_kernel();
    const Group group(task, block_index().y);
    if (group.count <= 0) return;
    Sums sums[Tokens] = {};
    if (first_row < part.rows) {
      multiply(task, group,
               part.weights + (int64_t{group.expert} * part.rows + first_row) * row_bytes, sums);
    }
    float* totals = static_cast<float*>(shared_memory()) + warp_index() * Tokens * kWarpRows;
    DYNO_UNROLL
    for (int token = 0; token < Tokens; ++token) {
      if (token >= group.count) break;
      const float total = sum_rows(sums[token]);
      if (lane_index() % 8 == 0) totals[token * kWarpRows + lane_index() / 8] = total;
    }
    sync_block();
    if (leads) write(task, part, group, first_row, totals);
    if constexpr (Weights::kIsInteger) {
      if (task.finish.gated.packets != nullptr) finish_gate(task, first_row);
    } else if constexpr (Tokens == 1) {
      if (task.finish.route.scores != nullptr) finish_router(task);
    }
  }
};

}  // namespace dyno::cuda
