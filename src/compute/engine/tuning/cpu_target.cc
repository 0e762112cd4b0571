#include "compute/engine/tuning/cpu_target.h"

#include <algorithm>

#include "base/units.h"
#include "compute/engine/cpu/candidates.h"
#include "compute/engine/cpu/cpu_device.h"
#include "compute/engine/tuning/strided_trial.h"

namespace dyno {

TuningTarget make_cpu_target(const KernelSet& kernels, const Machine& machine, int threads) {
  const cpu::CoreCaches caches{machine.l1_bytes, machine.l2_bytes};
  return {.identity = {machine.cpu_name, kernels.name, machine.placement.cores,
                       whole_gibibytes(machine.memory_bytes), threads, DYNO_KERNEL_SET},
          .candidates =
              [&kernels, caches](const Request& request, Breadth breadth) {
                return cpu::candidate_plans(request, kernels, caches, breadth);
              },
          .knows = [](const Request& request,
                      const Plan& plan) { return cpu::read_plan(request, plan).has_value(); },
          .make_device =
              [&kernels, threads, sites = machine.placement.sites] {
                return make_cpu_device(kernels, threads, sites);
              },
          .cold_bytes = std::max(3 * machine.cache_bytes, 64 * kMebibyte),
          .carry_over = cpu::carry_over,
          .make_strided_trial =
              [&kernels, threads, sites = machine.placement.sites](
                  const AttentionRequest& request, std::vector<Plan> plans, int64_t cold_bytes) {
                return make_strided_trial(request, std::move(plans),
                                          std::make_unique<cpu::Workers>(kernels, threads, sites),
                                          cold_bytes);
              }};
}

}  // namespace dyno
