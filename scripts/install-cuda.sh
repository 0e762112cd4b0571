#!/usr/bin/env bash
# Gets conda-forge's nvcc and cuBLASLt, unless the machine has a CUDA toolkit. cmake/cuda.cmake
# looks in the same places.
set -euo pipefail
# shellcheck source=scripts/test-cache.sh
source "$(dirname "$0")/test-cache.sh"

folder=$test_cache/cuda
if command -v nvcc >/dev/null || [[ -x /usr/local/cuda/bin/nvcc || -f $folder/complete ]]; then
  exit 0
fi
if ! command -v micromamba >/dev/null; then
  echo "There is no nvcc, and no micromamba to get it with. Install the CUDA toolkit." >&2
  exit 1
fi
echo "Installing CUDA's compiler and cuBLASLt in $folder" >&2
rm -rf "$folder"
micromamba create --yes --quiet --prefix "$folder" --channel conda-forge \
  cuda-version=13.0 cuda-nvcc-impl cuda-cudart-static libcublas-dev
touch "$folder/complete"
