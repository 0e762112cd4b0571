#pragma once

#include "compute/kernels/cuda/slots.h"
#include "compute/kernels/cuda/unit.h"

namespace dyno::cuda {

// Q2_K's scales leave room for one narrow block fewer.
constexpr int resident_tile_blocks(Scales scales, int tokens) {
  if (tokens == kWideTile) return 1;
  return scales == Scales::kNibblesAndMinimum ? 2 : 3;
}

// Multiplies packed integer weights by int8 activations on the tensor cores. A step takes four
// units of each row: threads decode them to bytes in shared memory, and warps multiply those. The
// next step's weights are meanwhile on their way to registers, and its activations to the other
// half of shared memory, so a step has one barrier.
//
// A narrow tile is bound by memory, and is small so that three blocks fit the smallest SM. In a
// wide one a warp has 32 rows by 64 tokens, the least for which shared memory keeps up with the
// tensor cores of an RTX 4090, and the block has the least for which its L2 does.
template <Codes OwnCodes, Scales OwnScales, int Tokens>
class TileMatmul : public KernelBody<MatmulArguments, Tokens == kWideTile ? 256 : 128,
                                     resident_tile_blocks(OwnScales, Tokens)> {
  using Weights = Unit<OwnCodes, OwnScales>;
  static constexpr bool kIsWide = Tokens == kWideTile;
  static constexpr int kTeam = TileMatmul::kThreads;
  static constexpr int kRows = tile_rows(Tokens);
  static constexpr int kRowTiles = kRows / 64;         // A warp has this many runs of 16 rows,
  static constexpr int kTokenTiles = kIsWide ? 8 : 4;  // and this many runs of 8 tokens.
  static constexpr int kLoadedAtOnce = kTeam / kStepUnits;
  static constexpr int kHalves = Weights::kHasTwoScales ? 2 : 1;
  // The scale of each half of a unit is followed by its offset, if the type has a minimum.
  using RowScales = Packet<float, kHalves*(Weights::kHasMinimum ? 2 : 1)>;

  // The tensor cores add their integers to the bits of 1.5 * 2^23, which gives that float plus the
  // integer. Conversions would take longer than the multiplications.
  static constexpr int kZeroBits = 0x4b400000;
  static constexpr float kZero = 0x1.8p23F;

  struct Stage {
    Words weights[kRows * 8];
    Words inputs[Tokens * 8];
    Words input_scales[Tokens * kStepUnits];
    RowScales scales[kRows][kStepUnits];
  };

 public:
  static constexpr int kSharedBytes = 2 * sizeof(Stage);

  DYNO_DEVICE static void run(const MatmulArguments& task) {
    wait_for_earlier_kernels();
    allow_next_kernel();
    const BlockSlots<Tokens> slots(task, block_index().x);
    if (slots.count <= 0) return;
    TileMatmul block(task, slots);
    block.multiply_all();
    if (grid_size().z == 1 || block.join_parts()) block.write();
  }

 private:
  DYNO_DEVICE TileMatmul(const MatmulArguments& task, const BlockSlots<Tokens>& slots)
      : task_(task),
        slots_(slots),
        part_(part_of_block(task, block_index().y)),
        first_row_((block_index().y - part_.first_block) * kRows) {
    const int64_t first = int64_t{slots.expert} * part_.rows;
    DYNO_UNROLL
    for (int turn = 0; turn < kRows / kLoadedAtOnce; ++turn) {
      const int row = smaller(first_row_ + loaded_line(turn), part_.rows - 1);
      rows_[turn] = part_.weights + (first + row) * task.layout.bytes;
    }
    DYNO_UNROLL
    for (int turn = 0; turn < Tokens / kLoadedAtOnce; ++turn) {
      const int token = loaded_line(turn);
      inputs_[turn] = token < slots.count ? slots.input_row(token) * 3 * task.layout.units : -1;
    }
  }

  DYNO_DEVICE static Stage& stage(int step) {
    return static_cast<Stage*>(shared_memory())[step & 1];
  }
  // A line has eight runs of 16 bytes. They are permuted, so that the same run of eight lines lies
  // in different banks.
  DYNO_DEVICE static int place(int line, int run) { return line * 8 + (run ^ (line & 7)); }
  DYNO_DEVICE static int scale_place(int token, int unit) {
    return place(token >> 1, (token & 1) * kStepUnits + unit);
  }
  DYNO_DEVICE static int loaded_line(int turn) {
    return turn * kLoadedAtOnce + (thread_index() >> 2);
  }
  DYNO_DEVICE static int loaded_unit() { return thread_index() & 3; }
  // Each scheduler has one warp of each half of the tokens, so a half-empty tile takes half as
  // long.
  DYNO_DEVICE static int warp_row() { return (warp_index() & 3) * 16 * kRowTiles; }
  DYNO_DEVICE static int warp_token() { return (warp_index() >> 2) * 64; }

  DYNO_DEVICE void start_step(int step) {
    const int units = task_.layout.units;
    const int unit = smaller(step * kStepUnits + loaded_unit(), units - 1);
    DYNO_UNROLL
    for (int turn = 0; turn < kRows / kLoadedAtOnce; ++turn) {
      loaded_[turn].template load<Reuse::kByNeighbours>(rows_[turn], task_.layout, unit);
    }
    Stage& target = stage(step);
    DYNO_UNROLL
    for (int turn = 0; turn < Tokens / kLoadedAtOnce; ++turn) {
      if (inputs_[turn] < 0) continue;
      const Words* input = static_cast<const Words*>(task_.inputs) + inputs_[turn] + unit;
      const int token = loaded_line(turn);
      start_copy(&target.inputs[place(token, 2 * loaded_unit())], input);
      start_copy(&target.inputs[place(token, 2 * loaded_unit() + 1)], input + units);
      start_copy(&target.input_scales[scale_place(token, loaded_unit())], input + 2 * units);
    }
  }

  DYNO_DEVICE void decode(const Weights& weights, int row, Stage& target) const {
    // Without a minimum, codes are made signed here, which saves a multiply-add for each output.
    const uint32_t lift = (0x80 - task_.layout.code_zero) * 0x01010101U;
    DYNO_UNROLL
    for (int half = 0; half < 2; ++half) {
      Words codes;
      DYNO_UNROLL
      for (int word = 0; word < 4; ++word) {
        codes.at[word] = weights.four_codes(4 * half + word, task_.layout);
        if constexpr (Weights::kHasCodeZero && !Weights::kHasMinimum) {
          codes.at[word] = (codes.at[word] + lift) ^ 0x80808080;
        }
      }
      target.weights[place(row, 2 * loaded_unit() + half)] = codes;
    }
    const UnitScales line = weights.scales(task_.layout);
    RowScales scales;
    DYNO_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      scales.at[half] = line.scales[half];
      if constexpr (Weights::kHasMinimum) scales.at[kHalves + half] = line.offsets[half];
    }
    target.scales[row][loaded_unit()] = scales;
  }

  DYNO_DEVICE void multiply_all() {
    const int units = task_.layout.units;
    const int steps = (units + kStepUnits - 1) / kStepUnits;
    const int end = steps * (block_index().z + 1) / grid_size().z;
    int step = steps * block_index().z / grid_size().z;
    start_step(step);
    DYNO_UNROLL_BY(1)
    for (; step < end; ++step) {
      DYNO_UNROLL
      for (int turn = 0; turn < kRows / kLoadedAtOnce; ++turn) {
        decode(loaded_[turn], loaded_line(turn), stage(step));
      }
      wait_for_copies();
      sync_block();
      if (step + 1 < end) start_step(step + 1);
      const int count =
          warp_token() < slots_.count ? smaller(kStepUnits, units - step * kStepUnits) : 0;
      DYNO_UNROLL_BY(1)
      for (int unit = 0; unit < count; ++unit) multiply_unit(stage(step), unit);
    }
  }

  template <class Value>
  DYNO_DEVICE static const Value* at_byte(const Words* first, int offset) {
    return reinterpret_cast<const Value*>(reinterpret_cast<const uint8_t*>(first) + offset);
  }

  // A unit's places differ from those of unit 0 by one XOR, so the loop computes few addresses.
  DYNO_DEVICE void multiply_unit(const Stage& source, int unit) {
    const int lane = lane_index();
    const int weight_byte = 16 * place(warp_row() + (lane & 15), lane >> 4) ^ 32 * unit;
    const int input_byte =
        16 * place(warp_token() + (lane >> 4) * 8 + (lane & 7), lane >> 3 & 1) ^ 32 * unit;
    const int scale_byte = 16 * scale_place(warp_token() + 2 * (lane & 3), 0) ^ 16 * unit;
    const InputScale* const input_scales[] = {
        at_byte<InputScale>(source.input_scales, scale_byte),
        at_byte<InputScale>(source.input_scales, scale_byte ^ 64)};
    Words codes[kRowTiles];
    RowScales scales[kRowTiles][2];
    DYNO_UNROLL
    for (int tile = 0; tile < kRowTiles; ++tile) {
      const int row = warp_row() + 16 * tile + (lane >> 2);
      codes[tile] =
          load_matrices<false>(at_byte<Words>(source.weights, weight_byte) + 16 * 8 * tile);
      scales[tile][0] = source.scales[row][unit];
      scales[tile][1] = source.scales[row + 8][unit];
    }
    DYNO_UNROLL
    for (int pair = 0; pair < kTokenTiles / 2; ++pair) {
      // With two scales, this branch also keeps the compiler from starting more products than the
      // registers hold.
      const bool may_end = kIsWide ? kHalves == 2 && pair == 2 : pair == 1;
      if (may_end && warp_token() + 16 * pair >= slots_.count) break;
      const Words inputs =
          load_matrices<false>(at_byte<Words>(source.inputs, input_byte) + 16 * 8 * pair);
      DYNO_UNROLL
      for (int own = 0; own < 2; ++own) {
        // Eight tokens further on, the permutation swaps the two tokens of a line.
        const int first = (2 * pair + own) * 8 * kStepUnits;
        const InputScale tokens[] = {input_scales[own][first], input_scales[1 - own][first]};
        DYNO_UNROLL
        for (int tile = 0; tile < kRowTiles; ++tile) {
          add_products(codes[tile], scales[tile], inputs.at[2 * own], inputs.at[2 * own + 1],
                       tokens, sums_[tile][2 * pair + own]);
        }
      }
    }
  }

  // Adds one unit's products of 16 rows and 8 tokens.
  DYNO_DEVICE static void add_products(const Words& codes, const RowScales (&rows)[2],
                                       uint32_t first_inputs, uint32_t second_inputs,
                                       const InputScale (&tokens)[2], Floats& sums) {
    DYNO_UNROLL
    for (int half = 0; half < kHalves; ++half) {
      int dots[4] = {kZeroBits, kZeroBits, kZeroBits, kZeroBits};
      if constexpr (kHalves == 1) {
        multiply_bytes(codes, first_inputs, second_inputs, dots);
      } else {
        multiply_bytes(codes.at[2 * half], codes.at[2 * half + 1],
                       half == 0 ? first_inputs : second_inputs, dots);
      }
      DYNO_UNROLL
      for (int index = 0; index < 4; ++index) {
        const InputScale& token = tokens[index % 2];
        const RowScales& row = rows[index / 2];
        // The product with kZero is exact, as InputScale says, so it cancels exactly.
        const float dot = fmaf(float_of_bits(dots[index]), token.scale, -kZero * token.scale);
        sums.at[index] += row.at[half] * dot;
        if constexpr (Weights::kHasMinimum) {
          sums.at[index] +=
              row.at[kHalves + half] * (kHalves == 1 ? token.sum : token.half_sums[half]);
        }
      }
    }
  }

  // Where blocks divide the columns (split-K), the last to finish adds all their sums. It does so
  // in a fixed order, so that the answer does not depend on which block that is. Returns whether
  // this block is that one.
  DYNO_DEVICE bool join_parts() {
    constexpr int kPackets = kRowTiles * kTokenTiles;
    const int tile = block_index().y * grid_size().x + block_index().x;
    Floats* all =
        task_.partials + int64_t{tile} * grid_size().z * kPackets * kTeam + thread_index();
    const auto is_used = [&](int packet) {
      return warp_token() + 8 * (packet % kTokenTiles) < slots_.count;
    };
    DYNO_UNROLL
    for (int packet = 0; packet < kPackets; ++packet) {
      Floats& own = sums_[packet / kTokenTiles][packet % kTokenTiles];
      if (is_used(packet)) all[(block_index().z * kPackets + packet) * kTeam] = own;
      own = {};
    }
    if (!is_last_block(task_.counters + tile, grid_size().z)) return false;
    DYNO_UNROLL_BY(1)
    for (int part = 0; part < grid_size().z; ++part, all += kPackets * kTeam) {
      DYNO_UNROLL
      for (int packet = 0; packet < kPackets; ++packet) {
        const Floats other = is_used(packet) ? load_fresh(all + packet * kTeam) : Floats{};
        DYNO_UNROLL
        for (int index = 0; index < 4; ++index) {
          sums_[packet / kTokenTiles][packet % kTokenTiles].at[index] += other.at[index];
        }
      }
    }
    return true;
  }

  // The sums pass through shared memory, so that a warp writes adjacent rows of one token.
  DYNO_DEVICE void write() const {
    constexpr int kPitch = kRows + 4;  // The lanes' stores then fall into different banks.
    static_assert(Tokens * kPitch * sizeof(float) <= kSharedBytes);
    auto* shared = static_cast<float*>(shared_memory());
    float* own = shared + (warp_token() + 2 * (lane_index() & 3)) * kPitch + warp_row() +
                 (lane_index() >> 2);
    sync_block();
    DYNO_UNROLL
    for (int index = 0; index < 4 * kTokenTiles * kRowTiles; ++index) {
      const int tile = index / 4 / kTokenTiles;
      const int tokens = index / 4 % kTokenTiles;
      own[(8 * tokens + index % 2) * kPitch + 16 * tile + index / 2 % 2 * 8] =
          sums_[tile][tokens].at[index % 4];
    }
    sync_block();
    const int row = thread_index() & (kRows - 1);
    if (first_row_ + row >= part_.rows) return;
    const RowWriter writer(part_, slots_.expert, first_row_ + row);
    DYNO_UNROLL_BY(2)
    for (int token = thread_index() / kRows; token < slots_.count; token += kTeam / kRows) {
      writer.write(slots_.slot(token), shared[token * kPitch + row]);
    }
  }

  const MatmulArguments& task_;
  BlockSlots<Tokens> slots_;
  const MatmulPart& part_;
  int first_row_;
  const uint8_t* rows_[kRows / kLoadedAtOnce];
  int inputs_[Tokens / kLoadedAtOnce];  // These count packets, and are -1 past the last slot.
  Weights loaded_[kRows / kLoadedAtOnce];
  Floats sums_[kRowTiles][kTokenTiles] = {};
};

}  // namespace dyno::cuda
