#include "compute/kernels/cpu/neon.h"

#include "compute/kernels/cpu/simd_kernel_set.h"

namespace dyno {

constinit const KernelSet kNeonKernels = simd::make_kernel_set<Neon>("neon", find_neon_matrix);

}  // namespace dyno
