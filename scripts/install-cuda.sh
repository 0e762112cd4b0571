#!/usr/bin/env bash
# Gets conda-forge's nvcc and cuBLASLt, unless the machine has a toolkit that suits its driver.
# With `--find [NVCC]` it only prints the first nvcc that does, which is how cmake/cuda.cmake asks.
set -euo pipefail
# shellcheck source=scripts/test-cache.sh
source "$(dirname "$0")/test-cache.sh"

# A toolkit runs on any driver of its own major version. Without a driver, the newest is taken.
driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || driver=
version=13.0
newest_major=99
if [[ $driver =~ ^([0-9]+)\. ]]; then
  if ((BASH_REMATCH[1] < 525)); then
    echo "The NVIDIA driver is ${BASH_REMATCH[1]}, and CUDA 12 needs 525. Update the driver." >&2
    exit 1
  fi
  newest_major=13
  if ((BASH_REMATCH[1] < 580)); then version=12.9 newest_major=12; fi
fi
folder=$test_cache/cuda-$version

# CUDA graphs support overlapping launches (programmatic dependent launch) from 12.3 on.
suits() {
  [[ $("$1" --version 2>/dev/null) =~ release\ ([0-9]+)\.([0-9]+) ]] &&
    ((100 * BASH_REMATCH[1] + BASH_REMATCH[2] >= 1203 && BASH_REMATCH[1] <= newest_major))
}

find_nvcc() {
  local nvcc
  for nvcc in "$1" "$(command -v nvcc)" "${CUDA_HOME:-/usr/local/cuda}/bin/nvcc"; do
    if suits "$nvcc"; then
      echo "$nvcc"
      return
    fi
  done
  [[ -f $folder/complete ]] && echo "$folder/bin/nvcc"
}

if [[ ${1:-} == --find ]]; then
  find_nvcc "${2:-}"
elif ! find_nvcc "" >/dev/null; then
  conda_environment "cuda-$version" "cuda-version=$version" cuda-nvcc-impl cuda-cudart-static libcublas-dev
fi
