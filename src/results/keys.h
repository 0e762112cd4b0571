#pragma once

#include <string_view>

#include "results/properties.h"

// These are the properties that several features share; docs/results.md describes each one. A key
// that only one feature uses is declared in that feature's folder.
namespace dyno {

// The keys of Result::settings say how a test was run.
namespace setting_key {
inline constexpr Key<int64_t> kThreads{"threads"};
inline constexpr Key<int64_t> kParallel{"parallel"};
inline constexpr Key<int64_t> kWorkers{"workers"};
inline constexpr Key<int64_t> kGpuLayers{"gpu_layers"};
inline constexpr Key<int64_t> kCpuExperts{"cpu_experts"};
inline constexpr Key<int64_t> kContext{"context"};
inline constexpr Key<int64_t> kTunedPlans{"tuned_plans"};
inline constexpr Key<int64_t> kHeuristicPlans{"heuristic_plans"};
inline constexpr Key<int64_t> kMemoryBytes{"memory_bytes"};
inline constexpr Key<int64_t> kBufferBytes{"buffer_bytes"};
inline constexpr Key<bool> kUnified{"unified"};
inline constexpr Key<std::string> kKvType{"kv_type"};
inline constexpr Key<std::string> kLayout{"layout"};
inline constexpr Key<int64_t> kRepackedPercent{"repacked_percent"};
inline constexpr Key<std::string> kLora{"lora"};
inline constexpr Key<std::string> kVariant{"variant"};
inline constexpr Key<std::string> kLink{"link"};
inline constexpr Key<std::string> kDuring{"during"};
inline constexpr Key<std::string> kCommand{"command"};
inline constexpr Key<std::string> kFolder{"folder"};
inline constexpr Key<std::string> kUrl{"url"};
inline constexpr Key<std::string> kServedModel{"served_model"};
inline constexpr Key<std::string> kServerVersion{"server_version"};
inline constexpr Key<std::string> kBuildCommit{"build_commit"};
inline constexpr Key<std::string> kBuildCommand{"build_command"};
inline constexpr Key<std::string> kInstructionSet{"instruction_set"};
inline constexpr Key<std::string> kPlugin{"plugin"};
inline constexpr Key<std::string> kRuntimeDevice{"runtime_device"};
inline constexpr Key<std::string> kOtherRuntimeDevice{"other_runtime_device"};
// Whether a GPU may have units that its arithmetic probe does not use.
inline constexpr Key<bool> kMatrixUnits{"matrix_units"};
inline constexpr Key<int64_t> kUsers{"users"};
inline constexpr Key<double> kRate{"rate"};
inline constexpr Key<std::string> kStrategy{"strategy"};
inline constexpr Key<std::string> kTurns{"turns"};
inline constexpr Key<std::string> kMeasured{"measured"};
}  // namespace setting_key

// The keys of Result::metrics hold figures that follow from the value and the work.
namespace metric_key {
inline constexpr Key<bool> kDisturbed{"disturbed"};
inline constexpr Key<bool> kFitsInCache{"fits_in_cache"};
inline constexpr Key<double> kBytes{"bytes"};
inline constexpr Key<double> kWeightGrowth{"weight_growth"};
inline constexpr Key<double> kOperations{"operations"};
inline constexpr Key<double> kGigabytesPerSecond{"gigabytes_per_second"};
inline constexpr Key<double> kOperationsPerSecond{"operations_per_second"};
inline constexpr Key<double> kTokensPerSecond{"tokens_per_second"};
inline constexpr Key<double> kShareOfRoof{"share_of_roof"};
inline constexpr Key<double> kShareLow{"share_low"};
inline constexpr Key<double> kShareHigh{"share_high"};
inline constexpr Key<double> kShareOfPass{"share_of_pass"};
inline constexpr Key<double> kShareOfRated{"share_of_rated"};
inline constexpr Key<double> kPairedGbps{"paired_gbps"};
inline constexpr Key<double> kGpuShare{"gpu_share"};
inline constexpr Key<double> kP90{"p90"};
inline constexpr Key<double> kStddev{"stddev"};
inline constexpr Key<double> kPromptTokens{"prompt_tokens"};
inline constexpr Key<double> kCachedTokens{"cached_tokens"};
inline constexpr Key<std::string> kRoof{"roof"};
inline constexpr Key<std::string> kShape{"shape"};
inline constexpr Key<std::string> kRanOn{"ran_on"};
inline constexpr Key<bool> kRemote{"remote"};
inline constexpr Key<std::string> kLog{"log"};
inline constexpr Key<std::string> kCause{"cause"};
inline constexpr Key<int64_t> kRequests{"requests"};
inline constexpr Key<double> kAboveIdle{"above_idle"};
inline constexpr Key<std::string> kDomains{"domains"};
// Each work term of a speed is stored under this prefix, as in "work_weights".
inline constexpr std::string_view kWorkTermPrefix = "work_";
}  // namespace metric_key

// The keys of Run::machine describe the machine and the build.
namespace fact_key {
inline constexpr Key<std::string> kCpu{"cpu"};
inline constexpr Key<std::string> kGpus{"gpus"};
inline constexpr Key<std::string> kOs{"os"};
inline constexpr Key<std::string> kArch{"arch"};
inline constexpr Key<std::string> kVectors{"vectors"};
inline constexpr Key<std::string> kCompiler{"compiler"};
inline constexpr Key<std::string> kBuildType{"build_type"};
inline constexpr Key<std::string> kInstructionSet{"instruction_set"};
inline constexpr Key<int64_t> kCores{"cores"};
inline constexpr Key<int64_t> kFastCores{"fast_cores"};
inline constexpr Key<int64_t> kSlowCores{"slow_cores"};
inline constexpr Key<int64_t> kNumaNodes{"numa_nodes"};
inline constexpr Key<int64_t> kHardwareThreads{"hardware_threads"};
inline constexpr Key<int64_t> kUsableThreads{"usable_threads"};
inline constexpr Key<int64_t> kCacheBytes{"cache_bytes"};
inline constexpr Key<int64_t> kMemoryBytes{"memory_bytes"};
}  // namespace fact_key

}  // namespace dyno
