// This compiles the same source that nvcc does.
#include "cuda/emulation/intrinsics.h"

#include "compute/kernels/cuda/kernels.cu"
