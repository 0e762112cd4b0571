#!/bin/sh
# Runs a program, and ends it with its children when standard input closes or falls silent.
# Arguments: the silence limit in seconds, a port in hexadecimal or "-", NAME=VALUE..., "--", and
# the program with its arguments.
#
# This file is compiled into llm-dyno and sent as one line. Keep comments on lines of their own, and
# use no single quote or backslash in the code.

limit=$1
port=$2
shift 2

# A server that has just been stopped is given a moment to free its port. State 0A is LISTEN.
tries=0
until [ "$port" = - ]; do
  grep -qs ":$port [0-9A-F]*:0000 0A" /proc/net/tcp /proc/net/tcp6 || break
  tries=$((tries + 1))
  if [ $tries -gt 2 ]; then
    echo "llm-dyno: port taken"
    exit 98
  fi
  sleep 1
done

end_tree() {
  # shellcheck disable=SC2013  # These files hold process ids between spaces, not lines.
  for other in $(cat /proc/"$1"/task/*/children 2>/dev/null || pgrep -P "$1"); do
    end_tree "$other"
  done
  kill -KILL "$1"
}

# The input moves to descriptor 3, where only the watcher reads it.
exec 3<&0 </dev/null
{
  until [ "$1" = -- ]; do
    # shellcheck disable=SC2163  # The argument is a whole NAME=VALUE.
    export "$1"
    shift
  done
  shift
  exec "$@"
} 3<&- &
child=$!
[ "$port" = - ] || echo "llm-dyno: started"

# sh cannot read with a time limit, so heartbeats and the ticks of a clock are merged into one pipe.
{
  exec 2>/dev/null
  {
    while read -r _ <&3 && echo beat; do :; done
    echo end
  } &
  reader=$!
  trap "" PIPE
  while sleep 1 && echo tick; do :; done
  kill $reader
} | {
  exec >/dev/null 2>&1
  quiet=0
  while [ $quiet -lt "$limit" ] && read -r event; do
    case $event in
      beat) quiet=0 ;;
      tick) quiet=$((quiet + 1)) ;;
      *) break ;;
    esac
  done
  end_tree $child
} &
watcher=$!

wait $child
code=$?
kill $watcher 2>/dev/null
exit $code
