#!/usr/bin/env bash
# Formatting and static checks of every tracked or new file. clang-tidy takes the translation units of
# the unity build, since most of its time goes to headers. With --each-file it takes each file alone,
# which is eight times as slow, and also finds a missing #include or an unused using-declaration.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/test-cache.sh
source scripts/test-cache.sh

files() { git ls-files -z --cached --others --exclude-standard -- "$@"; }

python_environment lint-tools ruff==0.17.8 mypy==2.5.0 "${model_packages[@]}"
tools=$test_cache/lint-tools/bin
# From version 22 clang-tidy skips system headers, which makes it much quicker.
conda_environment clang-tidy-22 clang-tools=22.1.0 clang-22=22.1.0
export clang_tidy=$test_cache/clang-tidy-22/bin/clang-tidy

files '*.cc' '*.cu' '*.h' | xargs -0 clang-format --dry-run --Werror
files '*.sh' '*.bash' .ci/run | xargs -0 shellcheck
"$tools/ruff" check .
"$tools/ruff" format --check .
files 'scripts/*.py' | xargs -0 "$tools/mypy" --strict

# clang-tidy reads each file's flags from a build. The Arm layers have them only in the arm64
# one, and system_darwin.cc needs Apple's headers. The plug-in's shim needs the pinned llama.cpp.
scripts/pinned-llama/prepare.sh
if [[ ${1:-} == --each-file ]]; then unity=OFF; else unity=ON; fi
cmake --preset lint --log-level=WARNING -DCMAKE_UNITY_BUILD=$unity >/dev/null
cmake --preset arm64 --log-level=WARNING >/dev/null
tidy() {
  local report
  # A unit of the unity build consists of the .cc files that it includes.
  [[ $* != */Unity/* ]] || set -- --checks=-bugprone-suspicious-include "$@"
  # Clang reports a deprecated call inside GCC 12's std::stable_sort. GCC checks our own calls.
  report=$("$clang_tidy" --quiet --config-file=.clang-tidy --extra-arg=-Wno-unknown-warning-option \
    --extra-arg=-Wno-deprecated-declarations --extra-arg=-Qunused-arguments "$@" 2>&1) && return
  echo "$report" >&2
  return 1
}
export -f tidy
sed -n 's/^ *"file": "\(.*\)",\{0,1\}$/\1/p' build/lint/compile_commands.json | tr '\n' '\0' |
  xargs -0 -n 1 -P "$(getconf _NPROCESSORS_ONLN)" bash -c 'tidy -p build/lint "$@"' tidy
# Clang does not know one of the options that GCC is given for these.
printf '%s\0' src/compute/kernels/cpu/{neon,neon_matmul,i8mm}.cc | xargs -0 -n 1 -P 2 bash -c 'tidy -p build/arm64 --extra-arg=-Wno-ignored-optimization-argument "$@"' tidy
echo "All checks passed."
