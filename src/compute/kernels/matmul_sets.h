#pragma once

#include "compute/kernels/matrix_kernels.h"

// The matmuls take most of the time that kernels need to compile, so each instruction set has them
// in a file of their own.
namespace dyno {

// The kernels that an int8 extension (AVX-VNNI, I8MM) replaces in its base set.
struct IntegerKernels {
  const char* name;
  MatrixFinder* matrix;  // This returns null for a weight type that multiplies float activations.
  int64_t (*integer_peak)(int rounds);
};

// The kernels that a BF16 dot product instruction replaces.
struct BfloatKernels {
  MatrixKernels repacked;
  int64_t (*peak)(int rounds);
};

MatrixFinder find_reference_matrix;
MatrixFinder find_avx2_matrix;
MatrixFinder find_avx512_matrix;
MatrixFinder find_neon_matrix;
extern const IntegerKernels kAvxVnniKernels;
extern const IntegerKernels kI8mmKernels;
extern const BfloatKernels kAvx512BfloatKernels;

}  // namespace dyno
