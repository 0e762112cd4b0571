#include "kernels/instruction_sets.h"

#include "base/environment.h"
#include "base/error.h"
#include "base/system.h"
#include "base/text.h"

namespace dyno {

std::vector<const KernelSet*> available_kernel_sets() {
  std::vector<const KernelSet*> sets;
#if defined(__x86_64__)
  // Every processor with AVX2 and FMA has F16C too.
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")) {
    if (__builtin_cpu_supports("avx512vnni") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
      sets.push_back(&kAvx512Kernels);
    }
    sets.push_back(&kAvx2Kernels);
  }
#elif defined(__aarch64__)
  if (has_arm_dot_product()) sets.push_back(&kNeonKernels);
#endif
  sets.push_back(&kReferenceKernels);
  return sets;
}

const KernelSet& selected_kernel_set() {
  const std::string forced = environment_variable("LLM_DYNO_ISA");
  std::vector<std::string> names;
  for (const KernelSet* set : available_kernel_sets()) {
    if (forced.empty() || equal_ignoring_case(trim(forced), set->name)) return *set;
    names.emplace_back(set->name);
  }
  throw Unavailable("LLM_DYNO_ISA is '{}', and this processor can run: {}. Change or unset it.",
                    forced, join(names, ", "));
}

}  // namespace dyno
