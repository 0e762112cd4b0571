#!/bin/sh
# Finds a program, and prints its checksum and this host's versions as "llm-dyno: NAME=VALUE".
# Arguments: NAME=VALUE..., "--", and the candidates for the program.
#
# This file is compiled into llm-dyno and sent as one line. Keep comments on lines of their own, and
# use no single quote or backslash in the code.

say() {
  [ -z "$2" ] || echo "llm-dyno: $1=$2"
}

# The echo shows that the launcher passes standard input on.
read -r line
say input "$line"

# The given PATH finds the program, and the original one finds the tools below.
own_path=$PATH
until [ "$1" = -- ]; do
  # shellcheck disable=SC2163  # The argument is a whole NAME=VALUE.
  export "$1"
  shift
done
shift
for name in "$@"; do
  program=$(command -v -- "$name") && [ -f "$program" ] && [ -x "$program" ] && break
  program=
done
PATH=$own_path
[ -n "$program" ] || exit 0
say program "$program"

# A build of llama.cpp does its work in its libraries, so the checksum covers them too.
list_files() {
  echo "$program"
  ls -d -- "${program%/*}"/libggml*.so "${program%/*}"/libllama*.so "${program%/*}"/lib*.dylib
  ldd "$program" | grep -E "lib(ggml|llama).* => /" | sed "s/.* => //; s/ (0x.*//"
}
say checksum "$(list_files 2>/dev/null | while read -r file; do cksum <"$file"; done | sort -u | cksum)"

rocm_version() {
  cat "${ROCM_PATH:-/opt/rocm}"/.info/version || rpm -q rocm-runtime | grep -v " "
}
mesa_versions() {
  dpkg-query -W mesa-vulkan-drivers | cut -f 2
  rpm -q mesa-vulkan-drivers | grep -v " "
  pacman -Q mesa
}
say kernel "$(uname -sr)"
say driver "$(cat /sys/module/amdgpu/version /sys/module/nvidia/version 2>/dev/null | head -n 1)"
say rocm "$(rocm_version 2>/dev/null)"
say mesa "$(mesa_versions 2>/dev/null | head -n 1)"
