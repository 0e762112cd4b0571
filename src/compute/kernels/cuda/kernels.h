#pragma once

#include <climits>
#include <cstdint>

#include "compute/kernels/cuda/weight_layout.h"
#include "compute/kernels/cuda/words.h"
#include "compute/kernels/kernel_set.h"

// The CUDA kernels, as the host sees them. Each takes one structure, whose pointers are addresses
// on the GPU. None holds a position, so that one graph serves step after step.
namespace dyno::cuda {

inline constexpr int kLanes = 32;

template <class Arguments>
struct Kernel {
  const void* entry;
  int threads;
  int shared_bytes;
  int resident_blocks;  // On each multiprocessor, at the least.
};

struct RowNorm {
  const float* weights = nullptr;  // None without them.
  const float* biases = nullptr;   // With them it is LayerNorm.
  float epsilon = 0;

  bool operator==(const RowNorm&) const = default;
};

// kBytes is three planes of 16 bytes a unit: its first 16 codes, its last 16, and an InputScale.
enum class RowForm { kFloat32, kFloat16, kBfloat16, kBytes };

struct alignas(16) InputScale {
  float scale;
  float half_sums[2];  // Of the rounded values.
  float sum;
};

// Normalizes or gates rows, and writes them in a form for a product. The grid is rows by any number
// of shares of a row.
struct RowArguments {
  static constexpr int kBlockColumns = 1024;

  const float* values = nullptr;
  int64_t stride = 0;
  int columns = 0;
  RowNorm norm{};
  const float* ups = nullptr;  // With them, the values are gates.
  GateActivation activation = GateActivation::kSilu;
  RowForm form = RowForm::kFloat32;
  void* outputs = nullptr;
  int padded_columns = 0;   // With zeros; a multiple of 8, but for floats.
  bool accumulate = false;  // Only floats.

  bool operator==(const RowArguments&) const = default;
};
Kernel<RowArguments> row_kernel();

inline constexpr int kVectorTokens = 8;
inline constexpr int kVectorWarps = 4;
// Rows that share each load of the input. A matrix is followed by readable rows up to a multiple.
inline constexpr int kWarpRows = 4;

// A slot is one token's turn at one expert; without experts it is a token.
struct SlotGroup {
  int expert;
  int count;
  int slots[kVectorTokens];
};

struct Routing {
  const int* experts = nullptr;       // By slot, for the kernel of one token.
  const SlotGroup* groups = nullptr;  // For the kernel of several.
  int slots_per_input = 1;

  bool operator==(const Routing&) const = default;
};

struct MatmulPart {
  const uint8_t* weights = nullptr;
  const float* bias = nullptr;
  float* outputs = nullptr;
  int rows = 0;
  int first_block = INT_MAX;
  bool accumulate = false;

  bool operator==(const MatmulPart&) const = default;
};

// Matrices of one encoding on one input. The grid is blocks of rows by groups of slots.
struct MatmulArguments {
  static constexpr int kMaxParts = 3;

  MatmulPart parts[kMaxParts]{};
  RowLayout layout{};
  const void* inputs = nullptr;  // As kBytes for integer codes, and otherwise as floats.
  int slots = 0;
  Routing routing{};
  int split_shift = 0;     // 2 to this power of warps share each row.
  int prefetch_bytes = 0;  // Of each row, while the kernel before is still running.

  bool operator==(const MatmulArguments&) const = default;
};
Kernel<MatmulArguments> vector_kernel(Encoding encoding, bool for_one_token);

// Quantized rows as BF16. A thread writes eight weights; the grid is rows by shares of a row.
struct ExpandArguments {
  const uint8_t* weights = nullptr;
  RowLayout layout{};
  void* outputs = nullptr;

  bool operator==(const ExpandArguments&) const = default;
};
Kernel<ExpandArguments> expand_kernel(Encoding encoding);

// A warp for each token chooses its experts, and spoils its scores.
struct RouteArguments {
  float* scores = nullptr;
  int tokens = 0;
  int experts = 0;
  int active = 0;
  int* slot_experts = nullptr;
  float* slot_weights = nullptr;

  bool operator==(const RouteArguments&) const = default;
};
Kernel<RouteArguments> route_kernel();

// One block gathers each expert's slots. Groups that are left over get a count of 0.
struct GroupArguments {
  const int* slot_experts = nullptr;
  int slots = 0;
  int experts = 0;
  SlotGroup* groups = nullptr;
  int max_groups = 0;

  bool operator==(const GroupArguments&) const = default;
};
Kernel<GroupArguments> group_kernel(int experts);

// The weighted sum of each token's slots. The grid is tokens by shares of a row.
struct MixArguments {
  const float* slot_outputs = nullptr;
  const float* slot_weights = nullptr;
  int active = 0;
  int columns = 0;
  float* outputs = nullptr;
  bool accumulate = false;

  bool operator==(const MixArguments&) const = default;
};
Kernel<MixArguments> mix_kernel();

inline constexpr int kLargestHeadSize = 256;

// A step's table is an array of ints: one of these for each sequence, and then their pages.
struct SequenceEntry {
  int first_row;
  int tokens;
  int first_position;
  int pages_offset;  // In the table; 0 if block i is page i.
};

// [KV head][page][keys, then values][position][padded size]
struct CacheView {
  uint16_t* data = nullptr;
  int kv_heads = 0;
  int pages = 0;
  int padded_size = 0;  // 64, 128 or 256.
  bool is_bfloat = false;

  bool operator==(const CacheView&) const = default;
};

// A warp for each head of each token normalizes and rotates it. Queries stay in place, and keys and
// values go to the cache. The grid is blocks of heads by sequences.
struct HeadArguments {
  float* queries = nullptr;
  const float* keys = nullptr;
  const float* values = nullptr;
  int heads = 0;
  int head_size = 0;
  RowNorm query_norm{};
  RowNorm key_norm{};
  const float* angles = nullptr;
  int pairs = 0;
  RopePairing pairing = RopePairing::kAdjacent;
  const int* table = nullptr;
  CacheView cache{};

  bool operator==(const HeadArguments&) const = default;
};
Kernel<HeadArguments> head_kernel();

// A row is one query head of one token. A block takes this many that share a KV head.
constexpr int attention_rows(bool is_decode) {
  return is_decode ? 16 : 64;
}

// The grid is blocks of rows times parts, by KV heads, by sequences.
struct AttentionArguments {
  const float* queries = nullptr;
  float* outputs = nullptr;
  int heads = 0;
  int head_size = 0;
  const int* table = nullptr;
  CacheView cache{};
  float scale = 1;
  int window = 0;
  const float* sinks = nullptr;
  int parts = 1;
  int partition = 0;  // The fewest positions of a part.
  // With several parts: [token][head][part], an output and then log2 of its softmax's denominator.
  float* partials = nullptr;

  bool operator==(const AttentionArguments&) const = default;
};
Kernel<AttentionArguments> attention_kernel(const CacheView& cache, bool is_decode);
// Joins the parts. The grid is heads of all tokens by runs of 32 values.
Kernel<AttentionArguments> merge_kernel();

// The probe's loops. Each warp leaves in `proofs` a sum that shows that it did all its work.
struct ProbeArguments {
  static constexpr int kBlockWords = 8192;  // A buffer has a multiple of it.
  static constexpr int kChains = 16;        // Of multiply-adds that do not wait for each other.
  static constexpr int kMostRounds = 2000;  // Half precision counts no further than 2048.

  uint32_t* words = nullptr;
  int64_t count = 0;   // Words, or rounds.
  uint32_t first = 0;  // A fill's first word, or the bits of the factor, 1.
  uint32_t step = 0;
  uint32_t* proofs = nullptr;

  bool operator==(const ProbeArguments&) const = default;
};
enum class ProbeLoop { kFill, kRead, kFloats, kHalves };
Kernel<ProbeArguments> probe_kernel(ProbeLoop loop);

}  // namespace dyno::cuda
