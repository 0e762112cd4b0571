#!/usr/bin/env bash
# Compiles and links the program and its runtimes for arm64 macOS, on Linux. The same build is our
# check of Clang, libc++ and the newest release of each library. Nothing that it makes is run.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=scripts/test-cache.sh
source scripts/test-cache.sh

python_environment zig ziglang==0.17.1
conda_environment newest-libraries fmt cli11 tomlplusplus nlohmann_json libcurl libsqlite \
  libhwloc pcre2 openssl libutf8proc
DYNO_ZIG=$("$test_cache/zig/bin/python" -c 'import ziglang; print(ziglang.__path__[0])')/zig
export DYNO_ZIG DYNO_NEWEST_LIBRARIES=$test_cache/newest-libraries
export ZIG_GLOBAL_CACHE_DIR=$test_cache/zig/cache

cmake --preset macos --log-level=WARNING
cmake --build --preset macos -- -k 0
