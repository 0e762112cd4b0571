#include "commands/tune/settings/choices.h"

#include <algorithm>
#include <set>

#include "base/text.h"

namespace dyno {
namespace {

constexpr int kUsualMicroBatch = 512;
constexpr int kUsualBatch = 2048;
constexpr int kMicroBatches[] = {64, 128, 256, 1024, 2048, 4096};

std::string cpu_mask(const std::vector<int>& cpus, int threads) {
  std::vector<int> digits;
  for (const int cpu : std::span(cpus).first(static_cast<size_t>(threads))) {
    digits.resize(std::max<size_t>(digits.size(), cpu / 4 + 1));
    digits[cpu / 4] |= 1 << (cpu % 4);
  }
  std::string mask = "0x";
  std::for_each(digits.rbegin(), digits.rend(),
                [&](int digit) { mask += "0123456789abcdef"[digit]; });
  return mask;
}

// The curve can have two peaks, so counts on both sides of the fast cores' are tried.
SettingChoices thread_choices(const SettingsSpace& space) {
  const int usual = space.cores.default_threads;
  const int most = space.cores.most_threads;
  std::set<int, std::greater<>> counts(space.thread_counts.begin(), space.thread_counts.end());
  if (counts.empty()) {
    counts = {usual, std::max(1, usual / 2), (3 * usual + 3) / 4, std::min(most, space.cores.cores),
              most};
  }
  SettingChoices choices;
  for (const int threads : counts) {
    choices.push_back({{"threads", std::to_string(threads)}});
    if (threads > std::ssize(space.cores.cpus)) continue;
    choices.push_back(
        {{"threads", std::to_string(threads)}, {"cpu_mask", cpu_mask(space.cores.cpus, threads)}});
  }
  return choices;
}

// Sizes beyond the prompt's all do the same.
SettingChoices batch_choices(int prompt_tokens) {
  SettingChoices choices;
  for (const int size : kMicroBatches) {
    if (size < kUsualMicroBatch ? size >= prompt_tokens : size / 2 >= prompt_tokens) continue;
    choices.push_back({{"ubatch", std::to_string(size)}});
    if (size > kUsualBatch) choices.back()["batch"] = std::to_string(size);
  }
  return choices;
}

// The cost model's best and its neighbours, since its buffers are estimates.
SettingChoices placement_choices(const SettingsSpace& space, bool may_move_experts) {
  if (space.hardware.accelerators.empty()) return {};
  const CostModel& cost = space.cost_with(TensorType::kF16);
  const Placement best =
      Placement::choose(cost, space.hardware, space.context,
                        may_move_experts ? Offload{} : Offload{.cpu_expert_layers = 0});
  const int all = cost.layer_count() + 1;
  std::set<EngineSettings> choices;
  const auto add = [&](int gpu_layers, int cpu_experts) {
    const Placement placement(cost, space.hardware, space.context, std::max(0, gpu_layers),
                              std::max(0, cpu_experts));
    EngineSettings settings{
        {"gpu_layers", std::to_string(cost.gpu_layers_flag(placement.gpu_layers()))}};
    if (placement.cpu_expert_layers() > 0) {
      settings["cpu_experts"] = std::to_string(placement.cpu_expert_layers());
    }
    choices.insert(settings);
    if (placement.tensor_split().empty()) return;
    settings["tensor_split"] = placement.tensor_split();
    choices.insert(settings);
    // One GPU alone saves the hand-overs.
    for (size_t only = 0; only < space.hardware.accelerators.size() && cpu_experts == 0; ++only) {
      std::vector<std::string> shares(space.hardware.accelerators.size(), "0");
      shares[only] = "1";
      settings["tensor_split"] = join(shares, "/");
      choices.insert(settings);
    }
  };
  for (const int step : {0, 1, 3}) {
    if (best.cpu_expert_layers() > 0) {
      add(all, best.cpu_expert_layers() + step);
    } else if (step == 0 || best.gpu_layers() < all) {
      add(best.gpu_layers() - step, 0);
    }
  }
  if (space.hardware.accelerators.front().is_unified)
    add(0, 0);  // A small one can lose to the CPU.
  return {choices.begin(), choices.end()};
}

std::optional<int> count_in(const EngineSettings& settings, const char* key) {
  if (!settings.contains(key)) return std::nullopt;
  return static_cast<int>(parse_integer(settings.at(key)).value_or(0));
}

}  // namespace

std::vector<SettingChoices> SettingsSpace::choices(const Backend& backend) const {
  const auto is_refused = [&](const EngineSettings& change) {
    return std::any_of(std::begin(kEngineSettings), std::end(kEngineSettings),
                       [&](const EngineSetting& setting) {
                         return change.contains(setting.key) && !backend.takes(setting);
                       });
  };
  std::vector<SettingChoices> all{placement_choices(*this, !is_refused({{"cpu_experts", ""}})),
                                  thread_choices(*this),
                                  {{{"flash_attention", "0"}}, {{"flash_attention", "1"}}},
                                  batch_choices(prompt_tokens)};
  if (may_change_accuracy) {
    // A quantized cache needs flash attention.
    for (const char* type : {"q8_0", "q4_0"}) {
      all[2].push_back({{"kv_type", type}, {"flash_attention", "1"}});
    }
  }
  for (SettingChoices& choice : all) std::erase_if(choice, is_refused);
  std::erase_if(all, std::mem_fn(&SettingChoices::empty));
  return all;
}

const CostModel& SettingsSpace::cost_with(TensorType cache_type) const {
  return costs.try_emplace(cache_type, model, cache_type).first->second;
}

bool SettingsSpace::divides_model(const EngineSettings& settings) const {
  const CostModel& cost = cost_with(TensorType::kF16);
  const int layers = cost.offloaded_layers(count_in(settings, "gpu_layers").value_or(0));
  return count_in(settings, "cpu_experts") > 0 || (layers > 0 && layers <= cost.layer_count());
}

bool SettingsSpace::allows(const EngineSettings& settings) const {
  if (!checks_memory) return true;
  const std::string type = settings.contains("kv_type") ? settings.at("kv_type") : "f16";
  const CostModel& cost = cost_with(find_weight_type(type).value());
  Hardware used = hardware;
  if (settings.contains("tensor_split")) {
    const std::vector<std::string_view> shares = split(settings.at("tensor_split"), '/');
    used.accelerators.clear();
    for (size_t index = 0; index < shares.size(); ++index) {
      if (shares[index] != "0") used.accelerators.push_back(hardware.accelerators.at(index));
    }
  }
  Offload offload{count_in(settings, "gpu_layers"), count_in(settings, "cpu_experts")};
  if (offload.gpu_layers) offload.gpu_layers = cost.offloaded_layers(*offload.gpu_layers);
  return Placement::choose(cost, used, context, offload).fits(context);
}

}  // namespace dyno
