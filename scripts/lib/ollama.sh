# shellcheck shell=bash
# Finds, installs or starts an Ollama, and gives it a model. Needs shell.sh.

: "${cache:?}"
ollama_version=0.24.0
# Calls tools natively, answers without a long think first, and fits in 8 GB of memory.
preferred_model=qwen3:4b-instruct
imported_model=errand-smollm3
PATH=$PATH:$cache/ollama/bin

install_ollama() {
  if has ollama; then return; fi
  say "Installing Ollama $ollama_version into $cache/ollama (up to 2 GB to download)."
  download_ollama || install_ollama_with_conda ||
    die "Ollama could not be installed. Install it from https://ollama.com/download, or put a provider's key in .env."
}

# The makers' build, which can use a GPU.
download_ollama() {
  local archive unpacked=$cache/ollama.part folder=
  case $(uname -sm) in
    Darwin*) archive=ollama-darwin.tgz folder=bin ;;
    'Linux x86_64') archive=ollama-linux-amd64.tar.zst ;;
    'Linux aarch64') archive=ollama-linux-arm64.tar.zst ;;
    *) return 1 ;;
  esac
  if [ "${archive##*.}" = zst ] && ! has zstd; then
    say "Ollama's own download needs zstd to unpack. Install it with your package manager."
    return 1
  fi
  rm -rf "$unpacked" && mkdir -p "$unpacked/$folder" &&
    run curl --fail --location --progress-bar --connect-timeout 10 --output "$unpacked/$archive" \
      "https://github.com/ollama/ollama/releases/download/v$ollama_version/$archive" &&
    run tar -xf "$unpacked/$archive" -C "$unpacked/$folder" &&
    rm -rf "${unpacked:?}/$archive" "$cache/ollama" && mv "$unpacked" "$cache/ollama"
}

install_ollama_with_conda() {
  local conda
  conda=$(command -v micromamba || command -v mamba || command -v conda) || return 1
  say "Taking conda-forge's CPU build instead."
  rm -rf "$cache/ollama" "$cache/ollama.part"
  run "$conda" create --yes --prefix "$cache/ollama" --channel conda-forge "ollama=$ollama_version=cpu*" >&2
}

# Leaves an Ollama answering at OLLAMA_API_BASE_URL: the one that is there, or one that ends with this script.
reach_ollama() {
  local url=${OLLAMA_API_BASE_URL:-${OLLAMA_HOST:-127.0.0.1}}
  url=${url%/} && url=${url%/v1} && url=${url/0.0.0.0/127.0.0.1}
  case $url in *://*) ;; *:*) url=http://$url ;; *) url=http://$url:11434 ;; esac
  OLLAMA_API_BASE_URL=$url
  export OLLAMA_HOST=$url
  if ask "$url/api/version"; then return; fi
  case $url in
    http://127.0.0.1:* | http://localhost:*) ;;
    *) die "No Ollama answers at $url. Start it, or unset OLLAMA_API_BASE_URL and OLLAMA_HOST." ;;
  esac

  install_ollama
  # An Ollama that the user installed keeps its own models.
  local home=$HOME
  if [ "$(command -v ollama)" = "$cache/ollama/bin/ollama" ]; then home=$cache; fi
  say "Starting Ollama. Its log is $cache/ollama.log."
  spawn env HOME="$home" ollama serve >"$cache/ollama.log" 2>&1
  await $! ask "$url/api/version" || die "Ollama did not start: $(tail -n 1 "$cache/ollama.log")"
}

has_model() { ask "$OLLAMA_HOST/api/show" --data "{\"model\": \"$1\"}"; }

pull_model() {
  install_ollama
  run ollama pull "$1"
}

# Leaves the name of a model that Ollama has in OLLAMA_MODEL.
choose_model() {
  if [ -n "$OLLAMA_MODEL" ]; then
    if has_model "$OLLAMA_MODEL"; then return; fi
    say "Downloading $OLLAMA_MODEL."
    pull_model "$OLLAMA_MODEL" || die "Ollama could not get $OLLAMA_MODEL. Check OLLAMA_MODEL, or unset it."
    return
  fi
  for OLLAMA_MODEL in "$preferred_model" qwen3; do
    if has_model "$OLLAMA_MODEL"; then return; fi
  done
  if ! has_model "$imported_model"; then
    say "Downloading $preferred_model (2.5 GB)."
    OLLAMA_MODEL=$preferred_model
    if pull_model "$preferred_model"; then return; fi
    import_model
  fi
  OLLAMA_MODEL=$imported_model
  say "This model is a small stand-in. Where Ollama's registry can be reached, use OLLAMA_MODEL=$preferred_model."
}

# Converts SmolLM3 from its publisher's weights, for networks that reach Hugging Face but not Ollama's registry.
import_model() {
  local work=$cache/import
  say "Ollama's registry cannot be reached. Importing SmolLM3-3B from Hugging Face instead:"
  say "6.2 GB to download and 10 GB of disk for a few minutes, of which 1.9 GB stays."
  mkdir -p "$work"
  python3 -m venv "$work/venv" || die "The import needs Python 3 with venv. Install python3-venv (apt) or python3."
  run "$work/venv/bin/pip" install --quiet huggingface_hub gguf safetensors ml_dtypes ||
    die "The import's Python packages did not install."
  run "$work/venv/bin/hf" download HuggingFaceTB/SmolLM3-3B --local-dir "$work/weights" \
    --include '*.json' --include '*.safetensors' >&2 ||
    die "No model could be downloaded. Put a provider's key in .env instead."
  run "$work/venv/bin/python" scripts/lib/smollm3_to_gguf.py "$work/weights" "$work/model.gguf"
  cp scripts/lib/smollm3.Modelfile "$work/Modelfile"
  run ollama create "$imported_model" --file "$work/Modelfile"
  rm -rf "$work"
}
