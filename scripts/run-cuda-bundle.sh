#!/usr/bin/env bash
# The bundle's `run`: tests, targets and benchmarks on the first GPU, with each one's output in
# results/. With arguments, it runs llm-dyno with them instead.
set -uo pipefail
bundle=$(cd "$(dirname "$0")" && pwd)
export LLM_DYNO_HOME=${LLM_DYNO_HOME:-$bundle/home} LLM_DYNO_SERVERS=none
libraries=$bundle/lib/system${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}:/usr/local/cuda/lib64

bundled() { LD_LIBRARY_PATH=$libraries "$bundle/bin/$1" "${@:2}"; }
if (($# > 0)); then
  bundled llm-dyno "$@"
  exit
fi

failed=()
# step NAME PROGRAM [ARGUMENT]...
step() {
  echo "== $1"
  bundled "${@:2}" 2>&1 | tee "results/$1.txt" && return
  failed+=("$1")
  return 1
}

mkdir -p results
model=synthetic:Llama-3.2-1B:Q4_K_M
step probe llm-dyno probe --backend cuda --force || exit 1
step tests gpu-tests --gtest_brief=1 || exit 1
step targets gpu-targets
step kernels llm-dyno kernels --backend cuda --quick
step tune llm-dyno tune "$model" --backend cuda
step bench llm-dyno bench "$model" --backend cuda -p 512 -n 128 -d 0,4096 -r 6
if ((${#failed[@]} > 0)); then
  echo "Failed, or missed a target: ${failed[*]}. See results/." >&2
  exit 1
fi
