#pragma once

#include <compare>
#include <cstdint>
#include <map>
#include <string>
#include <variant>

// What can be tuned, and what tuning chooses. A request holds a shape and never a model's name, so
// that models with a shape in common share its plan.
namespace dyno {

// NOLINTBEGIN(modernize-use-nullptr): clang-tidy 14 misreads a defaulted comparison.

// A decode step has one token for each sequence.
enum class Phase { kPrefill, kDecode };

enum class DenseRole { kAttentionQkv, kAttentionOutput, kGateAndUp, kDown, kOutputHead };

// Matrices that share an input are one request, with their outputs added up.
struct DenseRequest {
  Phase phase = Phase::kDecode;
  DenseRole role = DenseRole::kAttentionQkv;
  int tokens = 1;
  int input_features = 0;
  int output_features = 0;
  std::string weight_format{};  // As in "q4_k".

  auto operator<=>(const DenseRequest&) const = default;
};

enum class AttentionFamily { kContiguous, kPaged };

// The attention of a decode step.
struct AttentionRequest {
  AttentionFamily family = AttentionFamily::kContiguous;
  int max_context = 0;
  int query_heads = 0;
  int kv_heads = 0;
  int head_size = 0;
  int value_head_size = 0;
  int block_size = 0;  // In positions.
  std::string kv_type{};
  int sliding_window = 0;  // 0 for none.

  auto operator<=>(const AttentionRequest&) const = default;
};

enum class ExpertActivation { kSilu, kGeluTanh, kClampedSwiglu };

struct ExpertsRequest {
  Phase phase = Phase::kDecode;
  int tokens = 1;
  int experts = 0;
  int active_experts = 0;
  int hidden_width = 0;
  int expert_width = 0;
  ExpertActivation activation = ExpertActivation::kSilu;
  std::string
      storage{};  // A GGUF type as in "q4_k", "mxfp4" or "nvfp4"; "mxfp8", "affine4", "affine8".

  auto operator<=>(const ExpertsRequest&) const = default;
};

// For a kernel of the caller's own.
struct CustomRequest {
  std::string kernel{};
  std::map<std::string, int64_t> shape{};

  auto operator<=>(const CustomRequest&) const = default;
};

using Request = std::variant<DenseRequest, AttentionRequest, ExpertsRequest, CustomRequest>;

// One way to run a request. Only the device that offers it knows what it means.
struct Plan {
  std::string name{};
  std::map<std::string, int64_t> parameters{};

  auto operator<=>(const Plan&) const = default;
};

// NOLINTEND(modernize-use-nullptr)

// The largest count that shares a plan with `tokens`. Exact up to 16; then powers of two up to 256,
// steps of 256 up to 2048, steps of 512 up to 4096, and powers of two again.
int bucket_tokens(int tokens);

// The request that stands for this one: tokens in their bucket, and a context rounded up to a
// power of two, of at least 512. A Tuner applies it to every request.
Request bucketed(Request request);

// On one line, for people.
std::string describe(const Request& request);
std::string describe(const Plan& plan);

}  // namespace dyno
