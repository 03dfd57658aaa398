# shellcheck shell=bash
# Messages, and child processes that end with the script. Works with the bash 3.2 of macOS.

# shellcheck source=scripts/lib/common.sh
. "$(dirname "${BASH_SOURCE[0]}")/common.sh"

say() { printf '==> %s\n' "$*" >&2; }
has() { command -v "$1" >/dev/null; }

# ask URL [CURL_OPTION...] succeeds if a nearby server answers without an error.
ask() { curl --fail --silent --globoff --noproxy '*' --max-time 5 --output /dev/null "$@"; }

# Starts a command in the background. Its id is in $!.
spawn() { "$@" </dev/null & }

# Runs a long command. Unlike one in the foreground, it does not delay the script's answer to a signal.
run() {
  spawn "$@"
  wait $!
}

# await PID COMMAND... repeats the command until it succeeds, and fails if that process ends first.
await() {
  local pid=$1
  shift
  until "$@"; do
    kill -0 "$pid" 2>/dev/null || return 1
    sleep 0.2
  done
}

stop() {
  kill "$1" 2>/dev/null || true
  wait "$1" 2>/dev/null || true
}

# The newest first, so that Errand finishes its runs while their model is still there.
stop_children() {
  local pid newest_first=
  for pid in $(jobs -p); do newest_first="$pid $newest_first"; done
  for pid in $newest_first; do stop "$pid"; done
}

trap stop_children EXIT
trap 'exit 130' INT
trap 'exit 143' TERM HUP
