#include "analysis/prediction/suggested_commands.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "base/text.h"
#include "model/library/hugging_face.h"
#include "model/synthetic/synthetic.h"

namespace dyno {
namespace {

// llama-bench divides the shares of -ts with slashes, and llama-server with commas.
std::vector<std::string> placement_flags(const Forecast& forecast, const Placement& placement,
                                         std::string_view share_separator) {
  std::vector<std::string> flags;
  if (forecast.offload && !placement.offloads_all_layers()) {
    flags.push_back(fmt::format("-ngl {}", forecast.offload->gpu_layers));
  }
  if (placement.cpu_expert_layers() > 0) {
    flags.push_back(fmt::format("-ncmoe {}", placement.cpu_expert_layers()));
  }
  if (!forecast.tensor_split.empty()) {
    flags.push_back("-ts " + replace_all(forecast.tensor_split, "/", share_separator));
  }
  if (forecast.ubatch) {
    constexpr int64_t kDefaultBatch = 2048;  // llama.cpp cuts the ubatch down to the batch.
    if (*forecast.ubatch > kDefaultBatch) flags.push_back(fmt::format("-b {}", *forecast.ubatch));
    flags.push_back(fmt::format("-ub {}", *forecast.ubatch));
  }
  if (placement.device_count() > 1 && placement.device(1).is_remote) {
    flags.emplace_back("--rpc HOST:PORT");
  }
  return flags;
}

std::string served_model_flag(const PredictedModel& model) {
  if (to_lower(model.argument).starts_with(kHuggingFacePrefix)) {
    return "-hf " + shell_word(model.argument.substr(kHuggingFacePrefix.size()));
  }
  const bool is_synthetic = to_lower(model.argument).starts_with(kSyntheticPrefix);
  return "-m " + (is_synthetic ? "MODEL.gguf" : shell_word(model.header.path().string()));
}

}  // namespace

std::string check_command(const PredictedModel& model, BackendSpec backend,
                          const Forecast& forecast, const Placement& placement,
                          const PredictionRequest& request, const std::vector<int>& depths) {
  const std::vector<std::string> flags = placement_flags(forecast, placement, "/");
  // Only llama-bench takes these flags, so it stands in for any other backend.
  if (!flags.empty() && model.has_file) {
    const BackendSpec installed = BackendSpec::installed_llama_bench();
    if (backend.kind != installed.kind) backend = installed;
    backend.value = backend.value.value_or(installed.kind) + " " + join(flags, " ");
  }
  std::string command =
      fmt::format("llm-dyno bench {} --backend {} -p {} -n {} -d {}", shell_word(model.argument),
                  shell_word(backend.text()), request.prompt_tokens, request.generated_tokens,
                  fmt::join(depths, ","));
  if (request.kv_type != TensorType::kF16) command += " --kv-type " + forecast.kv_type;
  if (request.layout != LayoutMode::kAuto && backend.capabilities().is_own_cpu_engine()) {
    command += fmt::format(" --layout {}", name_of(request.layout));
  }
  return command;
}

std::string serve_command(const PredictedModel& model, const Forecast& forecast,
                          const Placement& placement) {
  const int64_t slots = forecast.slots.value_or(1);
  std::vector<std::string> words{"llama-server", served_model_flag(model),
                                 fmt::format("-c {} -np {}", slots * forecast.context, slots)};
  for (std::string& flag : placement_flags(forecast, placement, ",")) {
    words.push_back(std::move(flag));
  }
  if (forecast.kv_type != "f16") {
    words.push_back(fmt::format("-ctk {0} -ctv {0}", forecast.kv_type));
  }
  return join(words, " ");
}

}  // namespace dyno
