#include "compute/kernels/cpu/avx512.h"

#include "compute/kernels/cpu/simd_kernel_set.h"

namespace dyno {

constinit const KernelSet kAvx512Kernels =
    simd::make_kernel_set<Avx512>("avx512", find_avx512_matrix);

}  // namespace dyno
