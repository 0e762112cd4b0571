#include "analysis/prediction/placement.h"

#include <algorithm>

#include "base/text.h"
#include "base/units.h"

namespace dyno {
namespace {

// The process and its libraries take this much of the host's memory.
constexpr int64_t kHostReserveBytes = 128 * kMebibyte;
// The driver's context takes this much of a GPU's memory.
constexpr int64_t kGpuReserveBytes = 384 * kMebibyte;
// llama.cpp reserves its activations for a batch of this many tokens.
constexpr int64_t kReservedTokens = 512;
// A token's activations take about this many rows of the hidden size.
constexpr int64_t kHiddenRowsPerToken = 16;
// The longest context that fits is rounded down to a multiple of this.
constexpr int64_t kContextStep = 256;
// This bounds the search for a model that states no trained context.
constexpr int64_t kLongestContext = 1 << 24;

// Bisects for the first number from `low` to `high` that `holds`. It gives high + 1 if none does.
int64_t first_that(int64_t low, int64_t high, const std::function<bool(int64_t)>& holds) {
  for (++high; low < high;) {
    const int64_t middle = low + (high - low) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return low;
}

// A card that holds nothing needs no margin.
bool has_room(const HardwareDevice& device, const DeviceMemory& used) {
  return used.total_bytes() == 0 || device.may_hold(used.total_bytes());
}

}  // namespace

Placement::Placement(const CostModel& cost, const Hardware& hardware, int64_t context,
                     int gpu_layers, int cpu_expert_layers)
    : cost_(&cost),
      hardware_(&hardware),
      gpu_layers_(hardware.accelerators.empty() ? 0 : std::min(gpu_layers, cost.layer_count() + 1)),
      cpu_expert_layers_(gpu_layers_ == 0 || cost.shape().experts == 0
                             ? 0
                             : std::min(cpu_expert_layers, cost.layer_count())),
      devices_(static_cast<size_t>(cost.layer_count()) + 1) {
  const int first = cost.layer_count() + 1 - gpu_layers_;
  const auto bytes_of = [&](int index) {
    const LayerCost& layer = cost.layer(index);
    return static_cast<double>(layer.dense_bytes +
                               (index < cpu_expert_layers_ ? 0 : layer.expert_bytes) +
                               layer.attention.cache_bytes(cost.cache_type(), context));
  };
  const auto room_of = [&](int index) {
    const HardwareDevice& own = device(index);
    return static_cast<double>(
        std::max<int64_t>(1, own.memory_bytes - own.margin_bytes() - kGpuReserveBytes));
  };
  double all_bytes = 0;
  double all_room = 0;
  for (int layer = first; layer <= cost.layer_count(); ++layer) all_bytes += bytes_of(layer);
  for (int index = 1; index < device_count(); ++index) all_room += room_of(index);
  // Each device takes consecutive layers, in proportion to its memory.
  int current = 0;
  double placed = 0;
  double allotted = 0;
  for (int layer = first; layer <= cost.layer_count(); ++layer) {
    while (current + 1 < device_count() && placed + bytes_of(layer) / 2 >= allotted) {
      allotted += all_bytes * room_of(++current) / all_room;
    }
    devices_[layer] = current;
    placed += bytes_of(layer);
  }
}

Placement Placement::choose(const CostModel& cost, const Hardware& hardware, int64_t context,
                            Offload given) {
  const int all = cost.layer_count() + 1;
  const auto place = [&](int64_t gpu_layers, int64_t cpu_expert_layers) {
    return Placement(cost, hardware, context, static_cast<int>(gpu_layers),
                     static_cast<int>(cpu_expert_layers));
  };
  Placement whole = place(given.gpu_layers.value_or(all), given.cpu_expert_layers.value_or(0));
  if (whole.fits(context) || given.gpu_layers) return whole;
  const auto accelerators_hold = [&](const Placement& placement) {
    const std::vector<DeviceMemory> used = placement.memory(context);
    for (int index = 1; index < placement.device_count(); ++index) {
      if (!has_room(placement.device(index), used[index])) return false;
    }
    return true;
  };
  // Experts move to the CPU before whole layers do, because a token reads few of their bytes.
  const auto with_experts = [&](int64_t count) { return place(all, count); };
  const auto with_layers = [&](int64_t count) {
    return place(all - count, whole.cpu_expert_layers());
  };
  const int64_t experts =
      given.cpu_expert_layers ? all : first_that(1, all - 1, [&](int64_t count) {
        return accelerators_hold(with_experts(count));
      });
  const int64_t layers =
      first_that(0, all, [&](int64_t count) { return accelerators_hold(with_layers(count)); });
  Placement partial = experts < all ? with_experts(experts) : with_layers(layers);
  return partial.fits(context) ? partial : whole;
}

const HardwareDevice& Placement::device(int index) const {
  return index == kHost ? hardware_->host
                        : hardware_->accelerators.at(static_cast<size_t>(index) - 1);
}

int Placement::device_of(int layer, bool routed) const {
  return routed && layer < cpu_expert_layers_ ? 0 : devices_.at(static_cast<size_t>(layer));
}

std::vector<DeviceMemory> Placement::memory(int64_t context) const {
  std::vector<DeviceMemory> used(static_cast<size_t>(device_count()));
  const int head = cost_->layer_count();
  for (int index = 0; index <= head; ++index) {
    const LayerCost& layer = cost_->layer(index);
    DeviceMemory& own = used[device_of(index, false)];
    own.weight_bytes += layer.dense_bytes;
    own.cache_bytes += layer.attention.cache_bytes(cost_->cache_type(), context);
    ++own.layers;
    used[device_of(index, true)].weight_bytes += layer.expert_bytes;
  }
  // The embedding table stays on the host, so a tied LM head on another device is a second copy.
  const HardwareDevice& last = device(devices_.back());
  const bool shares_host = devices_.back() == 0 || (last.is_unified && !last.is_remote);
  used[0].weight_bytes += cost_->lookup_bytes();
  if (cost_->shape().tied_embeddings && !shares_host) {
    used[0].weight_bytes += cost_->layer(head).dense_bytes;
  }
  for (int index = 0; index < device_count(); ++index) {
    const bool on_cpu = device(index).is_cpu();
    DeviceMemory& own = used[index];
    if (index == 0 || own.layers > 0) {
      own.buffer_bytes = on_cpu ? kHostReserveBytes : kGpuReserveBytes;
    }
    if (own.layers == 0) continue;
    // On a CPU, the buffer that is reserved for logits is never touched, and so takes no memory.
    const int64_t logits = index == devices_.back() && !on_cpu ? cost_->shape().vocabulary : 0;
    own.buffer_bytes += 4 * kReservedTokens *
                        std::max(logits, kHiddenRowsPerToken * cost_->shape().hidden + context);
  }
  return used;
}

bool Placement::fits(int64_t context) const {
  const std::vector<DeviceMemory> used = memory(context);
  int64_t host_bytes = 0;
  for (int index = 0; index < device_count(); ++index) {
    const HardwareDevice& own = device(index);
    if (!has_room(own, used[index])) return false;
    if (own.is_unified && !own.is_remote) host_bytes += used[index].total_bytes();
  }
  return hardware_->host.memory_bytes == 0 || host_bytes <= hardware_->host.memory_bytes;
}

int64_t Placement::max_context() const {
  const int64_t trained = cost_->shape().trained_context;
  const int64_t limit = trained > 0 ? trained : kLongestContext;
  if (fits(limit)) return limit;
  const auto overflows = [&](int64_t steps) { return !fits(steps * kContextStep); };
  return (first_that(1, limit / kContextStep, overflows) - 1) * kContextStep;
}

std::string Placement::tensor_split() const {
  if (device_count() <= 2 || gpu_layers_ == 0) return "";
  std::vector<std::string> counts;
  for (int index = 1; index < device_count(); ++index) {
    counts.push_back(std::to_string(std::count(devices_.begin(), devices_.end(), index)));
  }
  return join(counts, "/");
}

}  // namespace dyno
