#include "compute/kernels/cpu/avx2.h"

#include "compute/kernels/cpu/simd_kernel_set.h"

namespace dyno {

constinit const KernelSet kAvx2Kernels = simd::make_kernel_set<Avx2>("avx2", find_avx2_matrix);

}  // namespace dyno
