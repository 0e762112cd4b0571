# The program knows its own commands and flags. Where it offers nothing, fish offers files.
function __llm_dyno_offers
    set -l words (commandline --current-process --tokenize --cut-at-cursor)
    set -l typing (commandline --current-token --cut-at-cursor)
    $words[1] --complete $words[2..] "$typing" 2>/dev/null | string match --entire \t
end
complete --command llm-dyno --condition '__llm_dyno_offers >/dev/null' --no-files --arguments '(__llm_dyno_offers)'
