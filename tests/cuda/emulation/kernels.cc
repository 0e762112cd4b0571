// The very source that nvcc compiles.
#include "cuda/emulation/intrinsics.h"

#include "kernels/cuda/kernels.cu"
