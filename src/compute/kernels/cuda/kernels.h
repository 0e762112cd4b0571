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
  // The two lowest bits are zero, so that three times a power of two multiplies this exactly.
  float scale;
  float sum;           // This sums the quantized values of the unit,
  float half_sums[2];  // and these those of each half.
};

// Rows in RowForm::kBytes. A kernel that is given no packets does not write them.
struct ByteRows {
  Words* packets = nullptr;
  int units = 0;

  bool operator==(const ByteRows&) const = default;
};

// Applies to rows of activations what is set here, in the order of the fields, and writes them in
// the forms that matmuls read. The grid is rows by any number of shares of a row.
struct RowArguments {
  static constexpr int kBlockColumns = 1024;

  const float* values = nullptr;
  int64_t stride = 0;
  int columns = 0;
  RowNorm norm{};
  const float* scale = nullptr;
  const float* gates = nullptr;
  int64_t gate_stride = 0;
  GateActivation activation = GateActivation::kSilu;
  float cap = 0;  // Unless this is 0, a value becomes cap * tanh(value / cap).
  // Rows are padded with zeros to this length, which is a multiple of 8 except for F32.
  int padded_columns = 0;
  ByteRows bytes{};
  RowForm form = RowForm::kFloat32;  // This is the form of `outputs`, which is not kBytes.
  void* outputs = nullptr;
  int64_t output_stride = 0;
  // F32 outputs become factor * value, or factor * (value + output) if they accumulate.
  bool accumulate = false;
  float factor = 1;

  bool operator==(const RowArguments&) const = default;
};
Kernel<RowArguments> row_kernel();

// Chooses each token's experts. A block takes one token.
struct RouteArguments {
  const float* scores = nullptr;
  int experts = 0;
  int active = 0;
  bool is_sigmoid = false;  // This and the next three are as in dyno::Routing.
  const float* biases = nullptr;
  bool normalizes = true;
  float scale = 1;
  int* slot_experts = nullptr;
  float* slot_weights = nullptr;

  bool operator==(const RouteArguments&) const = default;
};
Kernel<RouteArguments> route_kernel();

// A kernel that chooses experts needs a float of shared memory for each.
template <class Arguments>
Kernel<Arguments> with_room_for(const RouteArguments& route, Kernel<Arguments> kernel) {
  kernel.shared_bytes += route.experts * static_cast<int>(sizeof(float));
  return kernel;
}

// The GEMV kernel takes up to this many tokens in one pass over float weights.
inline constexpr int kVectorTokens = 8;
// A block of the GEMV kernel has this many warps.
inline constexpr int kVectorWarps = 4;
// This many weight rows share each load of the activations. A matrix must be followed by readable
// rows up to a multiple of it.
inline constexpr int kWarpRows = 4;

// A block of the tile kernel takes up to one of these numbers of tokens.
inline constexpr int kNarrowTile = 32;
inline constexpr int kWideTile = 128;
// It goes through its rows in steps of this many units.
inline constexpr int kStepUnits = 4;

constexpr int tile_rows(int tokens) {
  return tokens == kWideTile ? 128 : 64;
}

// A slot is one pair of a token and an expert that it is routed to. Without experts, a slot is a
// token. A group is a run of the slots once they are sorted by expert.
struct SlotGroup {
  int expert;
  int first;
  int count;
};

struct SlotRouting {
  const int* experts = nullptr;       // The one-token kernel reads each slot's expert here.
  const SlotGroup* groups = nullptr;  // The others read these groups instead.
  const int* sorted_slots = nullptr;
  int group_size = 0;  // A kernel that takes fewer slots at once gives each group several blocks.
  int slots_per_input = 1;

  bool operator==(const SlotRouting&) const = default;
};

struct MatmulPart {
  const uint8_t* weights = nullptr;
  const float* bias = nullptr;
  const float* scales = nullptr;  // Each expert has one, which multiplies its products.
  float* outputs = nullptr;
  int rows = 0;
  int first_block = INT_MAX;
  bool accumulate = false;

  bool operator==(const MatmulPart&) const = default;
};

// What the one-token GEMV kernel goes on to do, in the blocks that end last. It saves a launch.
struct MatmulFinish {
  // With integer codes, the two parts are gates and ups, and their product is quantized to here.
  ByteRows gated{};
  GateActivation activation = GateActivation::kSilu;
  RouteArguments route{};  // With floats, the first part is a router.

  bool operator==(const MatmulFinish&) const = default;
};

// Multiplies matrices of one encoding by the same activations.
struct MatmulArguments {
  static constexpr int kMaxParts = 4;

  MatmulPart parts[kMaxParts]{};
  RowLayout layout{};
  const void* inputs = nullptr;  // The activations are kBytes for integer codes, and F32 otherwise.
  int slots = 0;
  SlotRouting routing{};
  int* counters = nullptr;  // These are zeros, with which blocks find out that they are the last.
  Floats* partials = nullptr;  // With split-K, each block of the tile kernel leaves its sums here.
  // The rest are for the GEMV kernel. Each row is shared by 2^split_shift warps.
  int split_shift = 0;
  // This much of each row is prefetched while the previous kernel is still running.
  int prefetch_bytes = 0;
  MatmulFinish finish{};

  bool operator==(const MatmulArguments&) const = default;
};
// The grid is blocks of rows by blocks of slots. Integer codes have only the one-token kernel.
Kernel<MatmulArguments> vector_kernel(Encoding encoding, bool for_one_token);
// The grid is blocks of slots by blocks of rows by parts of a row, so that blocks that run together
// share weights in L2. Only integer codes have it.
Kernel<MatmulArguments> tile_kernel(Encoding encoding, int tokens);

// Dequantizes rows to BF16. A thread writes eight weights. The grid is rows by shares of a row.
struct ExpandArguments {
  const uint8_t* weights = nullptr;
  RowLayout layout{};
  void* outputs = nullptr;

  bool operator==(const ExpandArguments&) const = default;
};
Kernel<ExpandArguments> expand_kernel(Encoding encoding);

// One block gathers each expert's slots. Groups that are left over get a count of 0.
struct GroupArguments {
  const int* slot_experts = nullptr;
  int slots = 0;
  int experts = 0;
  int group_shift = 0;  // A group has up to 2^group_shift slots.
  int* sorted_slots = nullptr;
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
  const float* shared_outputs = nullptr;  // A shared expert's outputs are added too,
  const float* shared_logits = nullptr;   // times the sigmoid of these if they are set.

  bool operator==(const MixArguments&) const = default;
};
Kernel<MixArguments> mix_kernel();

inline constexpr int kLargestHeadSize = 512;
// A rotated cache multiplies its values by a Hadamard matrix of this size.
inline constexpr int kValueSpan = 64;

// A step's table is an array of ints. It holds one of these entries for each sequence, followed by
// the page tables.
struct SequenceEntry {
  int first_row;
  int tokens;
  int first_position;
  int pages_offset;  // This is an offset into the table, or 0 if block i is page i.
};

// [KV head][page][keys, then values][position][padded size]. Quantized keys or values of a page
// are followed by an F16 scale for each 32.
struct CacheView {
  uint8_t* data = nullptr;
  int kv_heads = 0;
  int pages = 0;
  int page_bytes = 0;
  int padded_size = 0;  // The head size is padded to 64, 128, 256 or 512.
  int code_bits = 16;   // This is 8 for Q8_0, and 4 for Q4_0.
  bool is_bfloat = false;
  bool is_rotated = false;  // Keys and values are rotated as in rotated_attention.h.

  bool operator==(const CacheView&) const = default;
};

// One warp for each head of each token applies the norm and RoPE. Keys and values go to the KV
// cache, and queries are rounded and padded to match it. Without a cache, queries stay in place.
// The grid is blocks of heads by sequences.
struct HeadArguments {
  float* queries = nullptr;
  int query_stride = 0;  // Query heads are this far apart.
  uint16_t* rounded_queries = nullptr;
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
constexpr int attention_rows(int padded_size, bool is_narrow) {
  if (is_narrow) return 16;
  return padded_size == 256 ? 128 : 64;
}

// The grid is blocks of rows times parts, by KV heads, by sequences.
struct AttentionArguments {
  const uint16_t* queries = nullptr;
  const float* gates = nullptr;  // The heads' gates are two heads apart.
  float* outputs = nullptr;
  ByteRows bytes{};  // The outputs are also quantized to here. Heads must be whole units.
  int heads = 0;
  int head_size = 0;
  const int* table = nullptr;
  CacheView cache{};
  float scale = 1;
  int window = 0;
  const float* sinks = nullptr;
  int parts = 1;
  int partition = 0;  // A part has at least this many positions.
  // If this is set, the merge kernel writes the outputs. It is [token][head][part], and each entry
  // is an output followed by log2 of its softmax denominator.
  float* partials = nullptr;

  bool operator==(const AttentionArguments&) const = default;
};
Kernel<AttentionArguments> attention_kernel(const CacheView& cache, bool is_narrow);
// Merges the parts of a split KV cache, and undoes any rotation. The grid is the heads of all
// tokens by runs of kValueSpan values.
Kernel<AttentionArguments> merge_kernel();

// A delta net's table has one of these entries for each sequence.
struct RecurrentEntry {
  int64_t state_offset;  // This counts floats from the first sequence's state.
  int first_row;
  int tokens;
  int64_t is_first;
};

// The convolution and the delta rule take the same arguments, whose meanings are those of
// DeltaNetStep. The grids' z is the sequence.
struct DeltaArguments {
  static constexpr int kConvolvedTokens = 8;

  const int* table = nullptr;
  float* states = nullptr;
  int64_t history_offset = 0;
  const float* inputs = nullptr;
  int64_t input_stride = 0;
  const float* weights = nullptr;
  int taps = 0;
  int channels = 0;
  float* convolved = nullptr;
  int64_t convolved_stride = 0;
  int key_size = 0;
  // A convolution on its own needs none of the rest.
  int key_heads = 0;
  int value_heads = 0;
  int value_size = 0;
  int decays_per_head = 1;
  float length_epsilon = 0;
  const float* decay_inputs = nullptr;
  int64_t decay_stride = 0;
  const float* strength_inputs = nullptr;
  int64_t strength_stride = 0;
  const float* decay_biases = nullptr;
  const float* decay_rates = nullptr;
  float* gates =
      nullptr;  // The convolution writes each token's decays and then its strengths here.
  int64_t gate_stride = 0;
  float scale = 1;
  float* outputs = nullptr;
  int64_t output_stride = 0;

  bool operator==(const DeltaArguments&) const = default;
};
// The grid is blocks of spans of `key_size` channels, with a warp for each, by runs of tokens.
Kernel<DeltaArguments> convolution_kernel();

inline constexpr int kLargestDeltaKeySize = 1024;
// This many lanes share a row of the state. The grid's x covers all the rows.
constexpr int delta_rule_lanes(int key_size) {
  return key_size <= 128 ? 8 : kLanes;
}
Kernel<DeltaArguments> delta_rule_kernel(int key_size);

// The grid is tokens by blocks of heads.
struct GatedNormArguments {
  const float* inputs = nullptr;
  int64_t input_stride = 0;
  const float* gates = nullptr;
  int64_t gate_stride = 0;
  float* outputs = nullptr;
  int64_t output_stride = 0;
  int heads = 0;
  int head_size = 0;
  RowNorm norm{};
  ByteRows bytes{};  // The outputs are also quantized to here. Heads must be whole units.

  bool operator==(const GatedNormArguments&) const = default;
};
Kernel<GatedNormArguments> gated_norm_kernel();

// The arguments of the loops that measure the roofline. Each warp writes a sum to `proofs`, which
// shows that it did all its work.
struct ProbeArguments {
  static constexpr int kBlockWords = 8192;  // A buffer's size is a multiple of this.
  static constexpr int kChains = 16;        // This many multiply-add chains run independently.
  static constexpr int kMaxRounds = 2000;   // F16 counts exactly only up to 2048.

  // A warp multiplies this many tiles of bytes in a round. `words` holds five packets for each
  // lane: four left fragments, and two right ones.
  static constexpr int kByteTiles = 8;

  uint32_t* words = nullptr;
  int64_t count = 0;   // This counts words for a fill or a read, and rounds otherwise.
  uint32_t first = 0;  // This is a fill's first word, or the bits of the multiplier 1.
  // A fill counts up, or else makes these bits random and sets those.
  uint32_t random_bits = 0;
  uint32_t fixed_bits = 0;
  uint32_t* proofs = nullptr;

  bool operator==(const ProbeArguments&) const = default;
};
enum class ProbeLoop { kFill, kRead, kFloats, kHalves, kByteTiles };
Kernel<ProbeArguments> probe_kernel(ProbeLoop loop);

}  // namespace dyno::cuda
