#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

// The one table of the settings that a sweep's plan sets and that `tune` searches, with how each
// program is told them.
namespace dyno {

// Maps a setting's key to its value. A switch is "0" or "1". What is absent is left to the engine.
using EngineSettings = std::map<std::string, std::string>;

// The keys of the settings that some code treats specially.
namespace setting_name {
inline constexpr const char* kPrompt = "prompt";
inline constexpr const char* kGenerate = "generate";
inline constexpr const char* kDepth = "depth";
inline constexpr const char* kRepetitions = "repetitions";
inline constexpr const char* kThreads = "threads";
inline constexpr const char* kCpuMask = "cpu_mask";
inline constexpr const char* kGpuLayers = "gpu_layers";
inline constexpr const char* kCpuExperts = "cpu_experts";
inline constexpr const char* kFlashAttention = "flash_attention";
inline constexpr const char* kMmap = "mmap";
inline constexpr const char* kTensorSplit = "tensor_split";
inline constexpr const char* kDevices = "devices";
inline constexpr const char* kKvType = "kv_type";
inline constexpr const char* kLayout = "layout";
inline constexpr const char* kSlots = "slots";
inline constexpr const char* kCacheReuse = "cache_reuse";
inline constexpr const char* kExpertCache = "expert_cache_mib";
inline constexpr const char* kSpeculation = "speculation";
inline constexpr const char* kDraftModel = "draft_model";
inline constexpr const char* kDraftTokens = "draft_tokens";
inline constexpr const char* kDraftThreshold = "draft_threshold";
inline constexpr const char* kNgramTokens = "ngram_tokens";
}  // namespace setting_name

struct EngineSetting {
  enum class Type { kCount, kSwitch, kText };
  enum class Use {
    kTestSizes,  // A list of its values is several tests of one run.
    kWork,       // It says where or how often the tests run, and does not configure the engine.
    kPlan,       // A sweep's plan may set it.
    kSearch,     // `tune` searches it.
    kPlanAndSearch,
    kServerSearch,  // Only llama-server has it, and `tune --workload` searches it.
  };

  const char* key;
  Use use;
  Type type;
  int minimum = 0;
  // These are the short and the long flag of llama-bench and llama-server. A setting without
  // them is our CPU engine's alone.
  const char* flag = "";
  const char* long_flag = "";
  // This is its column in llama-bench's output, as `import` names it.
  const char* column = "";
  // llama-bench's table leaves the column out at this value. If it is empty, any value may hide.
  const char* hidden_value = "";
  // This is the flag of `llm-dyno bench`. Only a setting that has one reaches other backends.
  const char* bench_flag = nullptr;
  const char* ollama_option = nullptr;
  const char* ollama_variable = nullptr;

  bool is_ours_alone() const { return *flag == '\0'; }
  bool is_searched() const { return use == Use::kSearch || use == Use::kPlanAndSearch; }
  bool describes_work() const { return use == Use::kTestSizes || use == Use::kWork; }
};

// Flags are given to a program in this order.
inline constexpr EngineSetting kEngineSettings[] = {
    {setting_name::kPrompt, EngineSetting::Use::kTestSizes, EngineSetting::Type::kCount, 0, "-p",
     "--n-prompt", "", "", "-p"},
    {setting_name::kGenerate, EngineSetting::Use::kTestSizes, EngineSetting::Type::kCount, 0, "-n",
     "--n-gen", "", "", "-n"},
    {setting_name::kDepth, EngineSetting::Use::kWork, EngineSetting::Type::kCount, 0, "-d",
     "--n-depth", "", "", "-d"},
    {setting_name::kRepetitions, EngineSetting::Use::kWork, EngineSetting::Type::kCount, 1, "-r",
     "--repetitions", "", "", "-r"},
    {setting_name::kThreads, EngineSetting::Use::kPlanAndSearch, EngineSetting::Type::kCount, 1,
     "-t", "--threads", "threads", "", "-t", "num_thread"},
    {setting_name::kCpuMask, EngineSetting::Use::kSearch, EngineSetting::Type::kText, 0, "-C",
     "--cpu-mask"},
    {"batch", EngineSetting::Use::kPlanAndSearch, EngineSetting::Type::kCount, 1, "-b",
     "--batch-size", "n_batch", "2048"},
    {"ubatch", EngineSetting::Use::kPlanAndSearch, EngineSetting::Type::kCount, 1, "-ub",
     "--ubatch-size", "n_ubatch", "512", nullptr, "num_batch"},
    {setting_name::kGpuLayers, EngineSetting::Use::kPlanAndSearch, EngineSetting::Type::kCount, 0,
     "-ngl", "--n-gpu-layers", "n_gpu_layers", "", nullptr, "num_gpu"},
    {setting_name::kCpuExperts, EngineSetting::Use::kPlanAndSearch, EngineSetting::Type::kCount, 0,
     "-ncmoe", "--n-cpu-moe", "n_cpu_moe", "0"},
    {setting_name::kFlashAttention, EngineSetting::Use::kPlanAndSearch,
     EngineSetting::Type::kSwitch, 0, "-fa", "--flash-attn", "flash_attn", "0", nullptr, nullptr,
     "OLLAMA_FLASH_ATTENTION"},
    {setting_name::kMmap, EngineSetting::Use::kPlan, EngineSetting::Type::kSwitch, 0, "-mmp",
     "--mmap", "use_mmap"},
    {"split_mode", EngineSetting::Use::kPlan, EngineSetting::Type::kText, 0, "-sm", "--split-mode",
     "split_mode", "layer"},
    {setting_name::kTensorSplit, EngineSetting::Use::kPlanAndSearch, EngineSetting::Type::kText, 0,
     "-ts", "--tensor-split", "tensor_split", "0"},
    {setting_name::kDevices, EngineSetting::Use::kPlan, EngineSetting::Type::kText, 0, "-dev",
     "--device", "devices", "auto"},
    {setting_name::kKvType, EngineSetting::Use::kPlanAndSearch, EngineSetting::Type::kText, 0,
     "-ctk", "--cache-type-k", "kv_type", "f16", "--kv-type", nullptr, "OLLAMA_KV_CACHE_TYPE"},
    {setting_name::kLayout, EngineSetting::Use::kPlan, EngineSetting::Type::kText, 0, "", "", "",
     "", "--layout"},
    {setting_name::kSlots, EngineSetting::Use::kServerSearch, EngineSetting::Type::kCount, 1, "-np",
     "--parallel"},
    {setting_name::kCacheReuse, EngineSetting::Use::kServerSearch, EngineSetting::Type::kCount, 0,
     "--cache-reuse", "--cache-reuse"},
    {setting_name::kExpertCache, EngineSetting::Use::kServerSearch, EngineSetting::Type::kCount, 0,
     "--moe-cache-mib", "--moe-cache-mib"},
};

// A flag with its value.
struct FlagValue {
  std::string flag;
  std::string long_flag;
  std::string value;
};

// Gives a setting's own flag, and then any flag that must go with it.
std::vector<FlagValue> flags_of(const EngineSetting& setting, const std::string& value);

// Spells the settings in the table as flags of llama-server. Speculation is not among them, because
// each build spells it differently (llama_server/dialect.h).
std::vector<std::string> llama_server_flags(const EngineSettings& settings);

// Gives the variables that an Ollama server must be started with.
std::map<std::string, std::string> ollama_variables(const EngineSettings& settings);

}  // namespace dyno
