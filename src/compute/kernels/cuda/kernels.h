#pragma once

#include <climits>
#include <cstdint>

#include "compute/kernels/cuda/weight_layout.h"
#include "compute/kernels/cuda/words.h"
#include "compute/kernels/kernel_set.h"

// The host's view of the CUDA kernels. Each takes one struct of arguments, whose pointers are GPU
// addresses. No argument holds a position, so one CUDA graph serves many decode steps.
namespace dyno::cuda {

inline constexpr int kLanes = 32;

template <class Arguments>
struct Kernel {
  const void* entry;
  int threads;
  int shared_bytes;
  int resident_blocks;  // At least this many blocks fit on each SM.
};

struct RowNorm {
  const float* weights = nullptr;  // Without weights, no norm is applied.
  const float* biases = nullptr;   // With biases, the norm is LayerNorm.
  float epsilon = 0;

  bool operator==(const RowNorm&) const = default;
};

// The forms that activations take. kBytes has three planes of 16 bytes for each unit: its first 16
// codes, its last 16, and an InputScale.
enum class RowForm { kFloat32, kFloat16, kBfloat16, kBytes };

struct alignas(16) InputScale {
  float scale;
  float half_sums[2];  // These sum the quantized values of each half of the unit.
  float sum;
};

// Normalizes or gates rows of activations, and writes them in the form that a matmul reads. The
// grid is rows by any number of shares of a row.
struct RowArguments {
  static constexpr int kBlockColumns = 1024;

  const float* values = nullptr;
  int64_t stride = 0;
  int columns = 0;
  RowNorm norm{};
  const float* ups = nullptr;  // If this is set, `values` holds the gates.
  GateActivation activation = GateActivation::kSilu;
  RowForm form = RowForm::kFloat32;
  void* outputs = nullptr;
  // Rows are padded with zeros to this length, which is a multiple of 8 except for F32.
  int padded_columns = 0;
  bool accumulate = false;  // Only F32 outputs can accumulate.

  bool operator==(const RowArguments&) const = default;
};
Kernel<RowArguments> row_kernel();

// The GEMV kernel takes up to this many tokens in one pass over the weights.
inline constexpr int kVectorTokens = 8;
// A block of the GEMV kernel has this many warps.
inline constexpr int kVectorWarps = 4;
// This many weight rows share each load of the activations. A matrix must be followed by readable
// rows up to a multiple of it.
inline constexpr int kWarpRows = 4;

// A slot is one pair of a token and an expert that it is routed to. Without experts, a slot is a
// token.
struct SlotGroup {
  int expert;
  int count;
  int slots[kVectorTokens];
};

struct Routing {
  const int* experts = nullptr;       // The one-token kernel reads each slot's expert here.
  const SlotGroup* groups = nullptr;  // The several-token kernel reads these groups instead.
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

// Multiplies matrices of one encoding by the same activations. The grid is blocks of rows by groups
// of slots.
struct MatmulArguments {
  static constexpr int kMaxParts = 3;

  MatmulPart parts[kMaxParts]{};
  RowLayout layout{};
  const void* inputs = nullptr;  // The activations are kBytes for integer codes, and F32 otherwise.
  int slots = 0;
  Routing routing{};
  int split_shift = 0;  // Each row is shared by 2^split_shift warps.
  // This much of each row is prefetched while the previous kernel is still running.
  int prefetch_bytes = 0;

  bool operator==(const MatmulArguments&) const = default;
};
Kernel<MatmulArguments> vector_kernel(Encoding encoding, bool for_one_token);

// Dequantizes rows to BF16. A thread writes eight weights. The grid is rows by shares of a row.
struct ExpandArguments {
  const uint8_t* weights = nullptr;
  RowLayout layout{};
  void* outputs = nullptr;

  bool operator==(const ExpandArguments&) const = default;
};
Kernel<ExpandArguments> expand_kernel(Encoding encoding);

// One warp for each token picks its top experts, and overwrites its scores.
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

// Computes the weighted sum of each token's slots. The grid is tokens by shares of a row.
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

// A step's table is an array of ints. It holds one of these entries for each sequence, followed by
// the page tables.
struct SequenceEntry {
  int first_row;
  int tokens;
  int first_position;
  int pages_offset;  // This is an offset into the table, or 0 if block i is page i.
};

// [KV head][page][keys, then values][position][padded size]
struct CacheView {
  uint16_t* data = nullptr;
  int kv_heads = 0;
  int pages = 0;
  int padded_size = 0;  // The head size is padded to 64, 128 or 256.
  bool is_bfloat = false;

  bool operator==(const CacheView&) const = default;
};

// One warp for each head of each token applies the norm and RoPE. Queries stay in place, and keys
// and values go to the KV cache. The grid is blocks of heads by sequences.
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
  int partition = 0;  // A part has at least this many positions.
  // With several parts, this is [token][head][part]. Each entry is an output followed by log2 of
  // its softmax denominator.
  float* partials = nullptr;

  bool operator==(const AttentionArguments&) const = default;
};
Kernel<AttentionArguments> attention_kernel(const CacheView& cache, bool is_decode);
// Merges the parts of a split KV cache. The grid is the heads of all tokens by runs of 32 values.
Kernel<AttentionArguments> merge_kernel();

// The arguments of the loops that measure the roofline. Each warp writes a sum to `proofs`, which
// shows that it did all its work.
struct ProbeArguments {
  static constexpr int kBlockWords = 8192;  // A buffer's size is a multiple of this.
  static constexpr int kChains = 16;        // This many multiply-add chains run independently.
  static constexpr int kMaxRounds = 2000;   // F16 counts exactly only up to 2048.

  uint32_t* words = nullptr;
  int64_t count = 0;   // This counts words for a fill or a read, and rounds otherwise.
  uint32_t first = 0;  // This is a fill's first word, or the bits of the multiplier 1.
  uint32_t step = 0;
  uint32_t* proofs = nullptr;

  bool operator==(const ProbeArguments&) const = default;
};
enum class ProbeLoop { kFill, kRead, kFloats, kHalves };
Kernel<ProbeArguments> probe_kernel(ProbeLoop loop);

}  // namespace dyno::cuda
