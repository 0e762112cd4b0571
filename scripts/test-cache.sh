# shellcheck shell=bash
# Sourced by the scripts that keep downloads outside the checkout. tests/CMakeLists.txt names the
# same folder.
test_cache=${LLM_DYNO_TEST_CACHE:-$HOME/.cache/llm-dyno-tests}

# Makes the virtual environment NAME hold the packages that follow, unless it already does.
python_environment() {
  local folder=$test_cache/$1
  shift
  [[ $(cat "$folder/packages" 2>/dev/null) == "$*" ]] && return
  echo "Installing $* in $folder" >&2
  python3 -m venv --clear "$folder" && "$folder/bin/pip" install --quiet "$@" &&
    echo "$*" >"$folder/packages"
}

# conda_environment NAME PACKAGE... installs packages of conda-forge in the folder NAME, once.
conda_environment() {
  local folder=$test_cache/$1
  [[ -f $folder/complete ]] && return
  if ! command -v micromamba >/dev/null; then
    echo "micromamba is not on PATH, so conda-forge's $1 cannot be installed." >&2
    return 1
  fi
  echo "Installing $1 in $folder" >&2
  rm -rf "$folder"
  micromamba create --yes --quiet --prefix "$folder" --channel conda-forge "${@:2}" &&
    touch "$folder/complete"
}

# shellcheck disable=SC2034  # The scripts that source this one use it.
model_packages=(gguf==0.19.0 'numpy>=2,<3' huggingface_hub)
