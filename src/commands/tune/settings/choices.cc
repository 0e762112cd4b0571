#include "commands/tune/settings/choices.h"

#include <algorithm>
#include <set>

#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

// These are the keys of kEngineSettings that a search varies.
namespace searched {
constexpr const char* kThreads = "threads";
constexpr const char* kCpuMask = "cpu_mask";
constexpr const char* kMicroBatch = "ubatch";
constexpr const char* kBatch = "batch";
constexpr const char* kGpuLayers = "gpu_layers";
constexpr const char* kCpuExperts = "cpu_experts";
constexpr const char* kTensorSplit = "tensor_split";
constexpr const char* kFlashAttention = "flash_attention";
constexpr const char* kKvType = "kv_type";
}  // namespace searched

// This is llama.cpp's default for --ubatch-size.
constexpr int kDefaultMicroBatch = 512;
// This is llama.cpp's default for --batch-size.
constexpr int kDefaultBatch = 2048;
// These micro-batch sizes are tried against the default.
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

// Speed over thread count can have two peaks, so counts both below and above the default are tried.
SettingChoices thread_choices(const SettingsSpace& space) {
  const int default_count = space.cores.default_threads;
  const int max_count = space.cores.max_threads;
  std::set<int, std::greater<>> counts(space.thread_counts.begin(), space.thread_counts.end());
  if (counts.empty()) {
    counts = {default_count, std::max(1, default_count / 2), (3 * default_count + 3) / 4,
              std::min(max_count, space.cores.cores), max_count};
  }
  SettingChoices choices;
  for (const int threads : counts) {
    choices.push_back({{searched::kThreads, std::to_string(threads)}});
    if (threads > std::ssize(space.cores.cpus)) continue;
    choices.push_back({{searched::kThreads, std::to_string(threads)},
                       {searched::kCpuMask, cpu_mask(space.cores.cpus, threads)}});
  }
  return choices;
}

// Micro-batches that hold the whole prompt all behave alike, so only one of them is tried.
SettingChoices batch_choices(int prompt_tokens) {
  SettingChoices choices;
  for (const int size : kMicroBatches) {
    if (size < kDefaultMicroBatch ? size >= prompt_tokens : size / 2 >= prompt_tokens) continue;
    choices.push_back({{searched::kMicroBatch, std::to_string(size)}});
    if (size > kDefaultBatch) choices.back()[searched::kBatch] = std::to_string(size);
  }
  return choices;
}

// The best length and threshold depend on each other and on the kind, so all are one choice. Each
// kind comes once before any comes again, in case the budget ends.
SettingChoices speculation_choices(const SettingsSpace& space,
                                   const std::vector<Speculation>& offered) {
  std::multimap<int, EngineSettings> by_rank;
  const auto add = [&](const Drafter& drafter, const SettingChoices& variants) {
    if (std::count(offered.begin(), offered.end(), drafter.kind) == 0) return;
    int rank = 0;
    for (EngineSettings settings : variants) {
      settings[setting_name::kSpeculation] = name_of(drafter.kind);
      if (!drafter.file.empty()) settings[setting_name::kDraftModel] = drafter.file.string();
      by_rank.emplace(rank++, std::move(settings));
    }
  };
  const auto drafting = [](const char* tokens, const char* threshold) {
    return EngineSettings{{setting_name::kDraftTokens, tokens},
                          {setting_name::kDraftThreshold, threshold}};
  };
  for (const Drafter& drafter : space.drafters) {
    add(drafter,
        drafter.kind == Speculation::kMtp
            ? SettingChoices{drafting("2", "0"), drafting("3", "0"), drafting("5", "0.75")}
            : SettingChoices{drafting("8", "0.75"), drafting("3", "0"), drafting("16", "0.9")});
  }
  add({Speculation::kNgramSimple},
      {{{setting_name::kNgramTokens, "6"}, {setting_name::kDraftTokens, "12"}}, {}});
  add({Speculation::kNgramMod}, SettingChoices(1));
  SettingChoices choices;
  for (const auto& entry : by_rank) choices.push_back(entry.second);
  return choices;
}

SettingChoices slot_choices(int users) {
  SettingChoices choices;
  for (const int slots : std::set{users, (users + 1) / 2}) {
    choices.push_back({{setting_name::kSlots, std::to_string(slots)}});
  }
  return choices;
}

// The memory that would hold some layers' experts for good can instead cache those of all layers.
SettingChoices expert_cache_choices(const SettingsSpace& space, bool may_place) {
  if (space.hardware.accelerators.empty() || space.users == 0) return {};
  const CostModel& cost = space.cost_with(TensorType::kF16);
  const int first = Placement::choose(cost, space.hardware, space.context, {}).cpu_expert_layers();
  // With the user's own placement, what is left free is not known, and a size may simply fail.
  if (first > 0 && !may_place) {
    return {{{setting_name::kExpertCache, "1024"}}, {{setting_name::kExpertCache, "4096"}}};
  }
  SettingChoices choices;
  for (const int end : std::set{cost.layer_count(), (cost.layer_count() + first) / 2}) {
    int64_t bytes = 0;
    for (int layer = first; layer < end; ++layer) bytes += cost.layer(layer).expert_bytes;
    if (first == 0 || bytes < kMebibyte) continue;
    choices.push_back(
        {{searched::kGpuLayers, std::to_string(cost.gpu_layers_flag(cost.layer_count() + 1))},
         {searched::kCpuExperts, std::to_string(end)},
         {setting_name::kExpertCache, std::to_string(bytes / kMebibyte)}});
  }
  return choices;
}

// Offers the cost model's best placement, and some that offload less, since its buffer sizes are
// only estimates.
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
        {searched::kGpuLayers, std::to_string(cost.gpu_layers_flag(placement.gpu_layers()))}};
    if (placement.cpu_expert_layers() > 0) {
      settings[searched::kCpuExperts] = std::to_string(placement.cpu_expert_layers());
    }
    choices.insert(settings);
    if (placement.tensor_split().empty()) return;
    settings[searched::kTensorSplit] = placement.tensor_split();
    choices.insert(settings);
    // A single GPU avoids the cost of handing activations from one card to the next.
    for (size_t only = 0; only < space.hardware.accelerators.size() && cpu_experts == 0; ++only) {
      std::vector<std::string> shares(space.hardware.accelerators.size(), "0");
      shares[only] = "1";
      settings[searched::kTensorSplit] = join(shares, "/");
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
  // A small integrated GPU can be slower than the CPU.
  if (space.hardware.accelerators.front().is_unified) add(0, 0);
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
  SettingChoices attention{{{searched::kFlashAttention, "0"}}, {{searched::kFlashAttention, "1"}}};
  if (may_change_accuracy) {
    // A quantized KV cache needs flash attention.
    for (const char* type : {"q8_0", "q4_0"}) {
      attention.push_back({{searched::kKvType, type}, {searched::kFlashAttention, "1"}});
    }
  }
  std::vector<SettingChoices> all{
      placement_choices(*this, !is_refused({{searched::kCpuExperts, ""}})), thread_choices(*this),
      attention, batch_choices(prompt_tokens)};
  const bool may_place = !is_refused({{searched::kGpuLayers, ""}, {searched::kCpuExperts, ""}});
  for (const EngineSettings& change : expert_cache_choices(*this, may_place)) {
    all.front().push_back(change);
  }
  if (users > 0) {
    const SettingChoices reuse{{{setting_name::kCacheReuse, "256"}}};
    all.insert(all.begin() + 1,
               {speculation_choices(*this, backend.speculations()), slot_choices(users), reuse});
  }
  for (SettingChoices& choice : all) std::erase_if(choice, is_refused);
  std::erase_if(all, std::mem_fn(&SettingChoices::empty));
  return all;
}

const CostModel& SettingsSpace::cost_with(TensorType cache_type) const {
  return costs.try_emplace(cache_type, model, cache_type).first->second;
}

bool SettingsSpace::splits_model(const EngineSettings& settings) const {
  const CostModel& cost = cost_with(TensorType::kF16);
  const int layers = cost.offloaded_layers(count_in(settings, searched::kGpuLayers).value_or(0));
  return count_in(settings, searched::kCpuExperts) > 0 ||
         (layers > 0 && layers <= cost.layer_count());
}

bool SettingsSpace::allows(const EngineSettings& settings) const {
  if (!checks_memory) return true;
  const std::string type =
      settings.contains(searched::kKvType) ? settings.at(searched::kKvType) : "f16";
  const CostModel& cost = cost_with(find_weight_type(type).value());
  Hardware used = hardware;
  if (settings.contains(searched::kTensorSplit)) {
    const std::vector<std::string_view> shares = split(settings.at(searched::kTensorSplit), '/');
    used.accelerators.clear();
    for (size_t index = 0; index < shares.size(); ++index) {
      if (shares[index] != "0") used.accelerators.push_back(hardware.accelerators.at(index));
    }
  }
  Offload offload{count_in(settings, searched::kGpuLayers),
                  count_in(settings, searched::kCpuExperts)};
  if (offload.gpu_layers) offload.gpu_layers = cost.offloaded_layers(*offload.gpu_layers);
  return Placement::choose(cost, used, context, offload).fits(context);
}

}  // namespace dyno
