#include "host/simulated_machine.h"

#include <hwloc.h>

#include <algorithm>
#include <queue>

#include "base/arithmetic.h"
#include "base/random.h"
#include "compute/kernels/instruction_sets.h"
#include "hardware/topology.h"

namespace dyno::test {
namespace {

// These are the rates of one core of a large machine, in round figures.
constexpr double kBytesPerSecond = 8e9;
constexpr double kIntegerRate = 120e9;
constexpr double kFloatRate = 40e9;
constexpr double kRowValuesPerSecond = 8e9;
constexpr double kSlowCoreSpeed = 0.5;
constexpr int kHugePageBits = 21;

SimulatedMachine* current_machine = nullptr;

void charge_row(int values) {
  current_machine->charge(StepKind::kRows, values / kRowValuesPerSecond);
}

const MatrixKernels& real_matrix(TensorType type) {
  return *available_kernel_sets().front()->matrix(type, WeightLayout::kRepacked);
}

template <TensorType Type>
const MatrixKernels* counting_matrix() {
  static const MatrixKernels counting = [] {
    MatrixKernels kernels = real_matrix(Type);
    static const auto tile_bytes = kernels.tile_bytes;
    kernels.pack_tile = [](const uint8_t*, int, int columns, uint8_t* packed) {
      current_machine->write_weights(packed, tile_bytes(columns));
    };
    kernels.prepare_input = [](const float*, int columns, uint8_t*) { charge_row(2 * columns); };
    kernels.multiply = [](const MatmulTask& task) {
      const int columns =
          (task.end_column == 0 ? task.columns : task.end_column) - task.first_column;
      const int rows = round_up(task.rows, kTileRows / 2);
      const double bytes = static_cast<double>(tile_bytes(columns)) * rows / kTileRows;
      current_machine->read_weights(task.weights, bytes);
      current_machine->charge(
          StepKind::kMatmul,
          bytes / kBytesPerSecond + 1.0 * rows * columns * task.tokens /
                                        (is_quantized(Type) ? kIntegerRate : kFloatRate));
      // Routers are in F32, and must choose their experts at random.
      static Random random(1);
      for (int index = 0; Type == TensorType::kF32 && index < task.tokens * task.rows; ++index) {
        task.outputs[index / task.rows * task.output_stride + index % task.rows] =
            static_cast<float>(random.below(1000)) / 1000;
      }
    };
    return kernels;
  }();
  return &counting;
}

template <size_t Index = 0>
const MatrixKernels* find_counting_matrix(TensorType type, WeightLayout layout) {
  if (type == kWeightTypes[Index]) return counting_matrix<kWeightTypes[Index]>();
  if constexpr (Index + 1 < std::size(kWeightTypes)) {
    return find_counting_matrix<Index + 1>(type, layout);
  }
  return nullptr;
}

const AttentionKernels* find_counting_attention(TensorType /*type*/) {
  static const AttentionKernels counting{
      [](int head_size) { return int64_t{4} * head_size * kCacheBlockPositions; },
      [](const float*, const float*, int head_size, int, uint8_t*) { charge_row(2 * head_size); },
      [](int, int) { return int64_t{64}; },
      [](const AttentionTask& task) {
        const auto oldest = [&](int token) {
          return std::max(task.begin,
                          task.window == 0 ? 0 : task.first_position + token + 1 - task.window);
        };
        const auto end = [&](int token) {
          return std::min(task.end, task.first_position + token + 1);
        };
        double scores = 0;
        for (int token = 0; token < task.tokens; ++token) {
          scores += std::max(0, end(token) - oldest(token));
        }
        const double bytes = 4.0 * task.head_size * std::max(0, end(task.tokens - 1) - oldest(0));
        current_machine->charge(
            StepKind::kAttention,
            bytes / kBytesPerSecond + 2 * scores * task.heads * task.head_size / kFloatRate);
      }};
  return &counting;
}

}  // namespace

ThreadPlacement place_on_synthetic(const char* description, int first_slow_cpu) {
  hwloc_topology_t topology = nullptr;
  hwloc_topology_init(&topology);
  hwloc_topology_set_synthetic(topology, description);
  hwloc_topology_load(topology);
  if (first_slow_cpu >= 0) {
    hwloc_bitmap_t slow = hwloc_bitmap_dup(hwloc_topology_get_topology_cpuset(topology));
    hwloc_bitmap_clr_range(slow, 0, first_slow_cpu - 1);
    std::string name = "CoreType";
    std::string value = "IntelAtom";
    hwloc_info_s type{name.data(), value.data()};
    hwloc_cpukinds_register(topology, slow, 0, 1, &type, 0);
    hwloc_bitmap_free(slow);
  }
  const std::vector<Core> cores = list_cores(topology);
  hwloc_topology_destroy(topology);
  return place_threads(cores, std::nullopt);
}

SimulatedMachine::SimulatedMachine(const std::vector<ThreadSite>& sites) {
  for (const ThreadSite& site : sites) sites_by_cpu_[site.cpu] = site;
  current_machine = this;
}

SimulatedMachine::~SimulatedMachine() {
  current_machine = nullptr;
}

const KernelSet& SimulatedMachine::kernels() {
  static const KernelSet counting = [] {
    KernelSet set = *available_kernel_sets().front();
    set.matrix = find_counting_matrix<>;
    set.attention = find_counting_attention;
    set.row.rms_norm = [](const float*, const float*, int size, float, float*) {
      charge_row(size);
    };
    set.row.rope = [](float*, const float*, int pairs, RopePairing) { charge_row(2 * pairs); };
    set.row.gate = [](float*, const float*, int size, GateActivation) { charge_row(size); };
    set.row.sigmoid_gate = [](float*, const float*, int size) { charge_row(size); };
    set.row.scale = [](float*, float, int size) { charge_row(size); };
    set.row.soft_cap = [](const float*, float, int size, float*) { charge_row(size); };
    // A router's logits pass through this, if its columns were cut.
    set.row.add_scaled = [](float* sums, const float* values, float, int size) {
      charge_row(size);
      if (size <= kTileRows) std::copy_n(values, size, sums);
    };
    set.recurrent.l2_norm = [](float*, int size, float) { charge_row(size); };
    set.recurrent.gated_norm = [](const float*, const float*, const float*, int size, float,
                                  float*) { charge_row(size); };
    set.recurrent.convolve = [](const ConvolutionTask& task) {
      current_machine->charge(StepKind::kRecurrence,
                              1.0 * task.tokens * task.channels / kRowValuesPerSecond);
    };
    set.recurrent.delta_rule = [](const DeltaRuleTask& task) {
      const double state = 1.0 * task.key_size * task.value_size;
      current_machine->charge(StepKind::kRecurrence,
                              4 * state / kBytesPerSecond + 3 * state * task.tokens / kFloatRate);
    };
    return set;
  }();
  return counting;
}

void SimulatedMachine::charge(StepKind kind, double seconds) {
  (is_in_step_ ? claim_seconds_ : serial_seconds) += seconds;
  seconds_by_kind_[kind] += seconds;
}

void SimulatedMachine::write_weights(const uint8_t* first, int64_t bytes) {
  const auto address = reinterpret_cast<uintptr_t>(first);
  for (uintptr_t page = address >> kHugePageBits; page <= (address + bytes - 1) >> kHugePageBits;
       ++page) {
    nodes_by_page_.emplace(page, node_);
  }
}

void SimulatedMachine::read_weights(const uint8_t* first, double bytes) {
  weight_bytes += bytes;
  if (nodes_by_page_.at(reinterpret_cast<uintptr_t>(first) >> kHugePageBits) == node_) {
    local_weight_bytes += bytes;
  }
}

void SimulatedMachine::play(ThreadPool& pool) {
  if (skips_steps) return;
  std::vector<ThreadPool::Turn> turns(pool.size());
  using Clock = std::pair<double, int>;
  std::priority_queue<Clock, std::vector<Clock>, std::greater<>> clocks;
  const auto site_of = [&](int thread) { return sites_by_cpu_.at(pool.layout().cpu_of(thread)); };
  double speeds = 0;
  for (int thread = 0; thread < pool.size(); ++thread) {
    turns[thread] = pool.join(thread);
    clocks.emplace(0, thread);
    speeds += site_of(thread).is_slow ? kSlowCoreSpeed : 1;
  }
  // Every thread reads the announcement, and thread 0 reads each team's count.
  SimulatedStep step{.shared_lines = pool.size() + pool.layout().teams()};
  seconds_by_kind_.clear();
  is_in_step_ = true;
  while (!clocks.empty()) {
    const auto [time, thread] = clocks.top();
    clocks.pop();
    const ThreadSite site = site_of(thread);
    node_ = site.node;
    claim_seconds_ = 0;
    const size_t victims = turns[thread].victims.size();
    if (!pool.advance(turns[thread])) continue;
    // Leaving a share, a thread has touched its line, and its team's count if it found work there.
    if (turns[thread].victims.size() < victims) step.shared_lines += 2;
    const double end = time + claim_seconds_ / (site.is_slow ? kSlowCoreSpeed : 1);
    step.seconds = std::max(step.seconds, end);
    step.even_seconds += claim_seconds_ / speeds;
    // A claim takes a moment even if it finds nothing, so that owners come before thieves.
    clocks.emplace(end + 1e-9, thread);
  }
  is_in_step_ = false;
  node_ = 0;
  for (const auto& [kind, seconds] : seconds_by_kind_) {
    if (2 * seconds > step.even_seconds * speeds) step.kind = kind;
  }
  steps.push_back(step);
}

}  // namespace dyno::test
