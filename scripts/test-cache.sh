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

# shellcheck disable=SC2034  # The scripts that source this one use it.
model_packages=(gguf==0.19.0 'numpy>=2,<3' huggingface_hub)
