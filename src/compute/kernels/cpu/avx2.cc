#include "compute/kernels/cpu/avx2.h"

namespace dyno {

constinit const KernelSet kAvx2Kernels = simd::make_kernel_set<Avx2>("avx2");

}  // namespace dyno
