#!/usr/bin/env bash
# The bundle's `run`: tests, targets and benchmarks on the first GPU, with each one's output in
# results/. LLAMA_BENCH, or else PATH, names the llama-bench that the models are also run on. With
# arguments, it runs llm-dyno with them instead.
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
step probe llm-dyno probe --backend cuda --force || exit 1
step tests gpu-tests --gtest_brief=1 || exit 1
step targets gpu-targets
step kernels llm-dyno kernels --backend cuda --quick

backends=(--backend cuda)
if llama_bench=$(command -v "${LLAMA_BENCH:-llama-bench}"); then
  # llama.cpp must not get the bundle's libraries, which may be older than its own.
  printf -v words '%q ' env "LD_LIBRARY_PATH=${LD_LIBRARY_PATH:-}" "$llama_bench" -ngl 999
  backends=(--backend "llama-bench=$words" --backend cuda)
else
  failed+=("the comparison (set LLAMA_BENCH to a llama-bench built with CUDA)")
fi
for model in Llama-3.1-8B:Q4_K_M Qwen3.6-35B-A3B:UD-IQ4_XS:layers=8 Gemma-4-26B-A4B:Q4_K_M:layers=12; do
  name=${model%%:*}
  step "tune-$name" llm-dyno tune "synthetic:$model" --backend cuda
  step "bench-$name" llm-dyno bench "synthetic:$model" "${backends[@]}" -p 4,17,64,512 -n 128 -d 0,8192
  grep -q '^cuda against .* slower' "results/bench-$name.txt" && failed+=("$name (slower than llama.cpp)")
done
if ((${#failed[@]} > 0)); then
  echo "Failed, or missed a target: ${failed[*]}. See results/." >&2
  exit 1
fi
