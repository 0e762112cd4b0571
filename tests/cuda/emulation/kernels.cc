// The very source that nvcc compiles.
#include "cuda/emulation/intrinsics.h"

#include "compute/kernels/cuda/kernels.cu"
