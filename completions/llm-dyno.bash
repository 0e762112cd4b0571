# shellcheck shell=bash
# The program knows its own commands and flags. Where it offers nothing, bash offers files.
_llm_dyno() {
  local program=${1/#\~\//$HOME/}
  mapfile -t COMPREPLY < <("$program" --complete "${COMP_WORDS[@]:1:COMP_CWORD}" 2>/dev/null | cut -f 1)
}
complete -o default -F _llm_dyno llm-dyno
