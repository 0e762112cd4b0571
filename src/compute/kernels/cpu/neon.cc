#include "compute/kernels/cpu/neon.h"

namespace dyno {

constinit const KernelSet kNeonKernels = simd::make_kernel_set<Neon>("neon");

}  // namespace dyno
