#!/usr/bin/env bash
# Runs the named fuzz targets, or all, for FUZZ_SECONDS each. Each keeps its corpus in build/fuzz.
# An input that fails goes to tests/data/findings, where the tests replay it.
set -euo pipefail
cd "$(dirname "$0")/.."

targets=("$@")
if ((${#targets[@]} == 0)); then
  for file in tests/fuzz/*_target.cc; do targets+=("$(basename "$file" _target.cc)"); done
fi
for target in "${targets[@]}"; do
  mkdir -p "build/fuzz/corpus/$target" tests/data/findings
  DYNO_FUZZ_TARGET=$target build/fuzz/tests/fuzz/fuzzer "build/fuzz/corpus/$target" \
    -max_total_time="${FUZZ_SECONDS:-600}" -max_len=8192 -timeout=5 -dict=tests/fuzz/words.dict \
    -artifact_prefix="tests/data/findings/$target-"
done
