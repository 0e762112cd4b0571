#pragma once

#include "base/arithmetic.h"
#include "compute/kernels/cpu/float8_weights.h"
#include "compute/kernels/cpu/float_weights.h"
#include "compute/kernels/cpu/stored_floats.h"
#include "compute/kernels/cpu/stored_tile.h"
#include "model/quant/block_formats.h"

// The matmul kernels. For one token or a few (GEMV), weights are unpacked in registers as they
// stream from memory. For many (GEMM), two panels at a time are expanded into scratch memory, where
// they stay in cache while every token passes over them. packed_weights.h defines a panel.
//
// In place, a token or two meet the GGUF blocks as they are unpacked. For more, panels are expanded
// straight from those blocks, and for a few tokens the slab is small enough to stay in L1.
namespace dyno::simd {

template <class Isa, class Format>
struct QuantizedMatmul {
  using Packed = PackedWeights<Isa, Format>;
  static constexpr Coding kCoding = Packed::kCoding;
  using Expanded = ExpandedWeights<Isa, kCoding>;
  using Input = typename QuantizedTile<Isa, Expanded, 1, 1>::Input;
  template <class Weights, int Panels, int Tokens>
  using Tile = std::conditional_t<HasWholeScales<Isa, Format> && Weights::kFromMemory,
                                  WholeScaleTile<Isa, Format, Panels, Tokens>,
                                  QuantizedTile<Isa, Weights, Panels, Tokens>>;

  static constexpr int kBlockColumns = kCoding.block;
  static constexpr int kStoredBlockBytes = Format::kLayout.bytes;
  static constexpr int kExpandedBlockBytes = Expanded::kBlockBytes;
  static constexpr int kStreamedPanels = 1;
  static constexpr int kTileTokens = Isa::kIntegerTileTokens;
  static constexpr int kSlabColumns = 4096;
  static constexpr auto kExpandStored = Expanded::template expand_stored<Format>;
  template <int Tokens>
  using Stored = StoredTile<Isa, Format, Tokens>;
  // In place, more tokens than this are faster with an expanded slab.
  static constexpr int kStoredTokens = std::is_base_of_v<block::EmitsInOrder, Format> ? 2 : 1;
};

template <class Isa, class PackedFloats>
struct FloatMatmul {
  using Packed = PackedFloats;
  using Expanded = FloatWeights<Isa, TensorType::kF32, false>;
  using Input = FloatInput<Isa>;
  template <class Weights, int Panels, int Tokens>
  using Tile = FloatTile<Isa, Weights, Panels, Tokens>;

  static constexpr int kBlockColumns = Packed::kBlockColumns;
  static constexpr int kStoredBlockBytes = Packed::kStoredBlockBytes;
  static constexpr int kExpandedBlockBytes = kBlockColumns * Expanded::kBlockBytes;
  // With one panel, a single token would wait on the latency of its one chain of additions.
  static constexpr int kStreamedPanels = 2;
  static constexpr int kTileTokens = Isa::kFloatTileTokens;
  static constexpr int kSlabColumns = 1024;

  static void expand_stored(StoredRows first, int rows, int blocks, uint8_t* expanded,
                            const uint8_t* /*upcoming*/) {
    StoredFloats<Isa, Packed>::expand(first, rows, blocks * kBlockColumns, expanded);
  }
  static constexpr auto kExpandStored = expand_stored;
  static constexpr auto kMultiplyRows = StoredFloats<Isa, Packed>::multiply_rows;
};

template <class Isa, class Kind>
class Matmul {
  using Packed = typename Kind::Packed;
  using Expanded = typename Kind::Expanded;

  static constexpr int kLanes = Isa::kLanes;
  static constexpr int kExpandedPanels = 2;
  // This is the number of stripes times the number of tokens.
  static constexpr int kStripedCells = 4;
  static constexpr int kSlabBytes =
      Kind::kSlabColumns / Kind::kBlockColumns * Kind::kExpandedBlockBytes;
  // Two expanded panels of this many columns take 8 KiB, and their scales.
  static constexpr int kStreamedSlabColumns = 4096 / kLanes;
  static_assert(kExpandedPanels * kSlabBytes <= kMatmulScratchBytes);
  static_assert(kTileRows % (kExpandedPanels * kLanes) == 0);

  static int64_t panel_bytes(int columns) {
    return columns / Kind::kBlockColumns * int64_t{Packed::kBlockBytes};
  }

  static int64_t tile_bytes(int columns) { return kTileRows / kLanes * panel_bytes(columns); }

  static int64_t stored_row_bytes(int columns) {
    return columns / Kind::kBlockColumns * int64_t{Kind::kStoredBlockBytes};
  }

  static int64_t stored_tile_bytes(int columns) { return kTileRows * stored_row_bytes(columns); }

  static void pack_tile(const uint8_t* stored, int rows, int columns, uint8_t* packed) {
    const int64_t row_bytes = stored_row_bytes(columns);
    for (int row = 0; row < kTileRows; row += kLanes, packed += panel_bytes(columns)) {
      const int first = smaller(row, rows - 1);
      Packed::pack_panel(stored + first * row_bytes, rows - first, columns, packed);
    }
  }

  // Runs the tile over all the task's tokens, in nearly equal parts of at most `tile_tokens`.
  template <class Weights, int Panels, int MaxTokens>
  static void sweep_tokens(MatmulTile tile, int tokens, int tile_tokens,
                           const uint8_t* upcoming_end) {
    for (int parts = divide_up(tokens, smaller(tile_tokens, MaxTokens)); parts > 0; --parts) {
      const int count = divide_up(tokens, parts);
      with_constant<MaxTokens>(count, [&]<int Tokens>(Constant<Tokens>) {
        Kind::template Tile<Weights, Panels, Tokens>::multiply(tile);
      });
      tokens -= count;
      tile.inputs += count;
      tile.outputs += count * tile.output_stride;
      if (tile.upcoming + tile.columns * kUpcomingBytesPerColumn < upcoming_end) {
        tile.upcoming += tile.columns * kUpcomingBytesPerColumn;
      }
    }
  }

  // Returns the tile that starts at `row`, and whose panels are `spacing` panels apart.
  static MatmulTile tile_at(const MatmulTask& task, int row, int spacing) {
    const int64_t stride = panel_bytes(task.columns);
    const uint8_t* weights = task.weights + row / kLanes * stride + panel_bytes(task.first_column);
    return {.weights = weights,
            .panel_stride = spacing * stride,
            .panel_rows = spacing * kLanes,
            .inputs = task.inputs,
            .first_column = task.first_column,
            .columns = (task.end_column == 0 ? task.columns : task.end_column) - task.first_column,
            .outputs = task.outputs + row,
            .output_stride = task.output_stride,
            .rows = task.rows - row,
            .accumulate = task.accumulate,
            .upcoming = weights,
            .prefetch_bytes = task.tiling.prefetch_bytes};
  }

  // Multiplies as many rows as form stripes of whole panels, and returns that number.
  template <int Tokens, int Stripes = kStripedCells / Tokens>
  static int multiply_stripes(const MatmulTask& task) {
    const int panels = task.rows / (Stripes * kLanes);
    if constexpr (Stripes * kLanes > kTileRows) {
      if (panels == 0) return multiply_stripes<Tokens, Stripes / 2>(task);
    }
    const int64_t stripe_bytes = panels * panel_bytes(task.columns);
    // A stripe of one panel ends too soon for prefetching within it, so it prefetches for the next
    // task instead, unless that is likely to be another thread's.
    const bool prefetches_next = panels == 1 && task.end_column == 0;
    const int64_t ahead = prefetches_next ? Stripes * stripe_bytes : task.tiling.prefetch_bytes / 2;
    const uint8_t* start = task.weights + panel_bytes(task.first_column);
    for (int64_t offset = 0; panels > 0 && !prefetches_next && offset < ahead; offset += 64) {
      for (int stripe = 0; stripe < Stripes; ++stripe) {
        prefetch_ahead<1>(start + stripe * stripe_bytes, offset);
      }
    }
    for (int panel = 0; panel < panels; ++panel) {
      MatmulTile tile = tile_at(task, panel * kLanes, panels);
      tile.prefetch_bytes = ahead;
      Kind::template Tile<Packed, Stripes, Tokens>::multiply(tile);
    }
    return panels * Stripes * kLanes;
  }

  static void multiply(const MatmulTask& task) {
    const bool streamed = task.tokens <= task.tiling.streamed_tokens;
    int row = 0;
    if (streamed && task.tiling.striped != 0 && task.tokens <= kMaxStripedTokens) {
      row = task.tokens == 1 ? multiply_stripes<1>(task) : multiply_stripes<2>(task);
    }
    const int panels = streamed ? Kind::kStreamedPanels : kExpandedPanels;
    for (; row < task.rows; row += panels * kLanes) {
      const MatmulTile tile = tile_at(task, row, 1);
      if (streamed) {
        sweep_tokens<Packed, Kind::kStreamedPanels, Isa::kStreamedTileTokens>(
            tile, task.tokens, Isa::kStreamedTileTokens, tile.weights);
      } else {
        multiply_expanded(task, tile);
      }
    }
  }

  static void multiply_expanded(const MatmulTask& task, MatmulTile tile) {
    const uint8_t* packed = tile.weights;
    const int64_t packed_stride = tile.panel_stride;
    tile.weights = task.scratch;
    const int slab_columns = smaller(task.tiling.slab_columns, Kind::kSlabColumns);
    for (; tile.first_column < task.columns; tile.first_column += slab_columns) {
      tile.columns = smaller(slab_columns, task.columns - tile.first_column);
      const int blocks = tile.columns / Kind::kBlockColumns;
      tile.panel_stride = int64_t{blocks} * Kind::kExpandedBlockBytes;
      for (int panel = 0; panel < kExpandedPanels; ++panel) {
        Expanded::template expand<Packed>(
            packed + panel * packed_stride + panel_bytes(tile.first_column), blocks,
            task.scratch + panel * tile.panel_stride);
      }
      // This slab's share of the next two panels is prefetched while these two are in use.
      tile.upcoming = packed + kExpandedPanels * (packed_stride + panel_bytes(tile.first_column));
      sweep_tokens<Expanded, kExpandedPanels, Kind::kTileTokens>(
          tile, task.tokens, task.tiling.tile_tokens,
          tile.upcoming + kExpandedPanels * panel_bytes(tile.columns));
      tile.accumulate = true;
    }
  }

  static void multiply_unexpanded(const MatmulTask& task) {
    const int64_t row_bytes = stored_row_bytes(task.columns);
    for (int row = 0; row < task.rows; row += kLanes) {
      MatmulTile tile = tile_at(task, row, 1);
      tile.weights = task.weights + row * row_bytes;
      tile.panel_stride = row_bytes;
      tile.upcoming = tile.weights + kLanes * row_bytes + task.tiling.prefetch_bytes;
      with_constant<Kind::kStoredTokens>(task.tokens, [&]<int Tokens>(Constant<Tokens>) {
        Kind::template Stored<Tokens>::multiply(tile);
      });
    }
  }

  static void multiply_in_place(const MatmulTask& task) {
    const bool streamed = task.tokens <= task.tiling.streamed_tokens;
    if constexpr (requires { Kind::kMultiplyRows; }) {
      if (streamed) return Kind::kMultiplyRows(task);
    } else {
      if (streamed && task.tokens <= Kind::kStoredTokens) return multiply_unexpanded(task);
    }
    const int slab_columns =
        streamed ? kStreamedSlabColumns : smaller(task.tiling.slab_columns, Kind::kSlabColumns);
    for (int row = 0; row < task.rows; row += kExpandedPanels * kLanes) {
      MatmulTile tile = tile_at(task, row, 1);
      for (; tile.first_column < task.columns; tile.first_column += slab_columns) {
        tile.columns = smaller(slab_columns, task.columns - tile.first_column);
        multiply_stored_slab(task, task.weights + row * stored_row_bytes(task.columns), streamed,
                             tile);
        tile.accumulate = true;
      }
    }
  }

  // The next two panels are prefetched in address order, a share with each slab. With few tokens
  // the expansion takes most of the time, and so it issues those prefetches; with many, the tiles
  // do.
  DYNO_INLINE static void multiply_stored_slab(const MatmulTask& task, const uint8_t* first_row,
                                               bool streamed, MatmulTile tile) {
    const int64_t row_bytes = stored_row_bytes(task.columns);
    const int64_t offset = stored_row_bytes(tile.first_column);
    const int64_t share = kLanes * stored_row_bytes(tile.columns);
    const uint8_t* next_rows = first_row + kExpandedPanels * kLanes * row_bytes;
    const int blocks = tile.columns / Kind::kBlockColumns;
    const int panels = tile.rows > kLanes ? kExpandedPanels : 1;
    tile.weights = task.scratch;
    tile.panel_stride = panels == 1 ? 0 : int64_t{blocks} * Kind::kExpandedBlockBytes;
    for (int panel = 0; panel < panels; ++panel) {
      const int64_t start = panel * kLanes * row_bytes;
      Kind::kExpandStored({first_row + start + offset, row_bytes}, tile.rows - panel * kLanes,
                          blocks, task.scratch + panel * tile.panel_stride,
                          streamed ? next_rows + start + kLanes * offset : task.scratch);
    }
    tile.upcoming = streamed ? task.scratch : next_rows + kExpandedPanels * kLanes * offset;
    sweep_tokens<Expanded, kExpandedPanels, Kind::kTileTokens>(
        tile, task.tokens, task.tiling.tile_tokens, tile.upcoming + kExpandedPanels * share);
  }

 public:
  static constexpr MatrixKernels kKernels{
      tile_bytes,
      pack_tile,
      Kind::Input::bytes,
      Kind::Input::prepare,
      multiply,
      {Isa::kMaxStreamedTokens, Isa::kStreamPrefetchBytes, Kind::kSlabColumns, Kind::kTileTokens,
       Isa::kPrefersStripes ? 1 : 0},
      kExpandedPanels* kSlabBytes / Kind::kSlabColumns};

  static const MatrixKernels* in_layout(WeightLayout layout) {
    static constexpr MatrixKernels kInPlace{stored_tile_bytes,
                                            nullptr,
                                            Kind::Input::bytes,
                                            Kind::Input::prepare,
                                            multiply_in_place,
                                            kKernels.default_tiling,
                                            kKernels.slab_bytes_per_column};
    return layout == WeightLayout::kInPlace ? &kInPlace : &kKernels;
  }
};

template <class Isa, TensorType Type>
using PlainMatmul = Matmul<Isa, FloatMatmul<Isa, FloatWeights<Isa, Type, true>>>;

template <class Isa>
const MatrixKernels* find_quantized_matrix(TensorType type, WeightLayout layout) {
  const MatrixKernels* found = nullptr;
  visit_block_format(type, [&]<class Format>(Format) {
    found = Matmul<Isa, QuantizedMatmul<Isa, Format>>::in_layout(layout);
  });
  return found;
}

template <class Isa>
const MatrixKernels* find_matrix(TensorType type, WeightLayout layout) {
  using enum TensorType;
  if (type == kF32) return PlainMatmul<Isa, kF32>::in_layout(layout);
  if (type == kF16) return PlainMatmul<Isa, kF16>::in_layout(layout);
  if (type == kBF16) return PlainMatmul<Isa, kBF16>::in_layout(layout);
  if (type == kF8_E4M3) return PlainMatmul<Isa, kF8_E4M3>::in_layout(layout);
  if (type == kMXFP8) return Matmul<Isa, FloatMatmul<Isa, Float8Weights<Isa>>>::in_layout(layout);
  return find_quantized_matrix<Isa>(type, layout);
}

}  // namespace dyno::simd
