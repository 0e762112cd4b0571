#!/usr/bin/env bash
# Installs the system packages that are missing from the named groups: build, package, test, arm64,
# lint, fuzz.
set -euo pipefail

debian_packages() {
  case $1 in
    build) echo make g++ cmake ninja-build pkg-config libcli11-dev libfmt-dev nlohmann-json3-dev \
      libsqlite3-dev libhwloc-dev libpcre2-dev libssl-dev libtomlplusplus-dev \
      libcurl4-openssl-dev libutf8proc-dev libjs-chart.js glslc libvulkan-dev ;;
    package) echo dpkg-dev file ;;
    test) echo libgtest-dev libgmock-dev librapidcheck-dev python3 python3-venv ca-certificates \
      procps qemu-user mesa-vulkan-drivers openssh-client openssh-server iproute2 \
      chromium-headless-shell fonts-dejavu-core locales time groff-base zsh fish \
      spirv-headers ;;
    fuzz) echo clang libclang-rt-dev ;;
    arm64) [[ $(uname -m) == aarch64 ]] || echo g++-aarch64-linux-gnu ;;
    lint) echo git clang-format shellcheck ;;
    *) echo "unknown package group: $1" >&2 && return 2 ;;
  esac
}

# The other systems have lists for building. The tests and checks are set up on Debian.
fedora_packages() {
  [[ $1 != build ]] || echo make gcc-c++ cmake ninja-build pkgconf-pkg-config cli11-devel fmt-devel \
    json-devel sqlite-devel hwloc-devel pcre2-devel openssl-devel tomlplusplus-devel libcurl-devel \
    utf8proc-devel glslc vulkan-headers
}

arch_packages() {
  [[ $1 != build ]] || echo make gcc cmake ninja pkgconf cli11 fmt nlohmann-json sqlite hwloc pcre2 \
    openssl tomlplusplus curl libutf8proc shaderc vulkan-headers
}

homebrew_packages() {
  case $1 in
    build) echo cmake ninja pkgconf cli11 fmt nlohmann-json sqlite hwloc pcre2 openssl@3 \
      tomlplusplus utf8proc ;;
    test) echo googletest python ;;
    lint) echo clang-format shellcheck ;;
  esac
}

as_root() {
  if ((EUID == 0)); then
    "$@"
  elif command -v sudo >/dev/null; then
    sudo "$@"
  else
    echo "There is no sudo. As root, run: $*" >&2
    return 1
  fi
}

# Each system also offers the tools of the others, so one counts only if it installed itself.
if command -v pacman >/dev/null && [[ -z $(pacman -T pacman 2>&1) ]]; then
  list=arch_packages
  is_installed() { pacman -T "$1" >/dev/null; }
  # Refreshing the lists without a full upgrade would break an Arch system, so that is left to its owner.
  install() {
    as_root pacman -S --needed --noconfirm "$@" ||
      { echo "If a package was not found, upgrade with 'sudo pacman -Syu' and try again." >&2 && return 1; }
  }
elif command -v dnf >/dev/null && rpm -q rpm >/dev/null 2>&1; then
  list=fedora_packages
  is_installed() { rpm -q --whatprovides "$1" >/dev/null; }
  install() {
    as_root dnf install -y "$@" ||
      { echo "On an immutable system, build in a toolbox. On RHEL, enable EPEL and CRB." >&2 && return 1; }
  }
elif command -v apt-get >/dev/null; then
  list=debian_packages
  is_installed() { [[ $(dpkg-query -W -f '${db:Status-Status}' "$1" 2>/dev/null) == installed* ]]; }
  install() {
    local apt=(as_root env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300)
    "${apt[@]}" update 2>/dev/null || echo "The package lists were not updated; trying with those." >&2
    "${apt[@]}" install -y --no-install-recommends "$@" >/dev/null
  }
elif command -v brew >/dev/null; then
  list=homebrew_packages
  is_installed() { brew list --versions "$1" >/dev/null; }
  install() { brew install "$@"; }
else
  echo "None of apt, dnf, pacman and Homebrew is here. If the build fails, install your system's" \
    "equivalents of: $(debian_packages build)" >&2
  exit 0
fi

missing=()
for group in "$@"; do
  packages=$("$list" "$group")
  for package in $packages; do
    is_installed "$package" || missing+=("$package")
  done
done

if ((${#missing[@]} > 0)); then
  echo "Installing missing packages: ${missing[*]}" >&2
  install "${missing[@]}"
fi
