# shellcheck shell=bash
# Sourced by the scripts that install what the tests need.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/errand
mkdir -p "$cache"

die() {
  echo "error: $*" >&2
  exit 1
}

# install_packages PACKAGE...: from Debian or Ubuntu, or else says what is missing.
install_packages() {
  command -v apt-get >/dev/null || die "install these with your package manager, then try again: $*"
  local as_root=()
  [ "$(id -u)" = 0 ] || as_root=(sudo)
  echo "Installing $*" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@" >&2
}

# need COMMAND [PACKAGE]
need() {
  command -v "$1" >/dev/null || install_packages "${2:-$1}"
}

# python_tools NAME REQUIREMENT...: prints the bin folder of a cached virtual environment that has them.
python_tools() {
  local folder=$cache/venv-$1
  shift
  if [ "$(cat "$folder/requirements" 2>/dev/null)" != "$*" ]; then
    python3 -c 'import ensurepip' 2>/dev/null || install_packages python3 python3-venv
    python3 -m venv --clear "$folder" >&2 || return
    "$folder/bin/pip" install --quiet --disable-pip-version-check "$@" >&2 || return
    echo "$*" >"$folder/requirements"
  fi
  echo "$folder/bin"
}

free_port() {
  python3 -c 'import socket; s = socket.socket(); s.bind(("127.0.0.1", 0)); print(s.getsockname()[1])'
}

# node_tools FOLDER: links the folder's node_modules to a cached install of its package.json.
node_tools() {
  local project=$1 folder=$cache/node-tools-${1//[^a-z]/_}
  need npm
  if ! cmp -s "$project/package.json" "$folder/installed"; then
    mkdir -p "$folder"
    cp "$project/package.json" "$folder"
    npm install --prefix "$folder" --no-package-lock --ignore-scripts --loglevel error >&2
    cp "$project/package.json" "$folder/installed"
  fi
  [ -d "$project/node_modules" ] || ln -sfn "$folder/node_modules" "$project/node_modules"
}
