# The CUDA runtime and its tests.
