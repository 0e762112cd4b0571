#!/usr/bin/env bash
# Usage: pack-cuda-bundle.sh BUILD ARCHIVE
# Packs a build's program, runtimes and GPU tests with every library that they need, but for the C
# library and NVIDIA's.
set -euo pipefail
build=$1
archive=$2
most_bytes=50000000

staging=$(mktemp -d)
trap 'rm -rf "$staging"' EXIT
bundle=$staging/llm-dyno-cuda
mkdir -p "$bundle"/{bin,lib/llm-dyno/runtimes,lib/system}
cp "$build/bin/llm-dyno" "$build"/tests/cuda/gpu-{tests,targets} "$bundle/bin"
strip "$bundle"/bin/*
cp -r "$build"/lib/llm-dyno/runtimes/{cpu,cuda} "$bundle/lib/llm-dyno/runtimes"
cp "$(dirname "$0")/run-cuda-bundle.sh" "$bundle/run"
cp "$(dirname "$0")/../LICENSE" "$bundle"

ldd "$bundle"/bin/* "$bundle"/lib/llm-dyno/runtimes/*/bin/* | awk '$2 == "=>" {print $3}' | sort -u |
  grep -Ev '/(lib(c|m|dl|rt|pthread|resolv)\.so|libcu(blas|da)|libnv)' |
  xargs -I{} cp {} "$bundle/lib/system"

tar -C "$staging" -cf - llm-dyno-cuda | gzip -3 >"$staging/archive"
bytes=$(wc -c <"$staging/archive")
if ((bytes >= most_bytes)); then
  echo "The bundle would be $bytes bytes, and the limit is $most_bytes." >&2
  exit 1
fi
mv "$staging/archive" "$archive"
echo "Wrote $archive, $((bytes / 1000000)) MB. Unpack it beside a GPU, and start llm-dyno-cuda/run."
