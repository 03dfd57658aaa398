# shellcheck shell=bash
# Gives the Ollama that ollama.sh has reached an embedding model.

: "${cache:?}"
preferred_embedding_model=all-minilm
imported_embedding_model=errand-minilm

# Leaves the name of a model that Ollama has in embedding_model. It fails if none can be had.
choose_embedding_model() {
  if [ -n "$embedding_model" ]; then
    has_model "$embedding_model" || pull_model "$embedding_model" ||
      die "Ollama could not get $embedding_model. Check EMBEDDING_MODEL, or unset it."
    return
  fi
  for embedding_model in "$preferred_embedding_model" "$imported_embedding_model"; do
    if has_model "$embedding_model"; then return; fi
  done
  say "Downloading $preferred_embedding_model (46 MB), which finds documents and facts by meaning."
  if pull_model "$preferred_embedding_model"; then
    embedding_model=$preferred_embedding_model
  else
    import_embedding_model
  fi
}

# Converts the same model from its publisher's weights, for networks that reach Hugging Face but not Ollama's registry.
import_embedding_model() {
  local work=$cache/import-embedding
  say "Importing all-MiniLM-L6-v2 from Hugging Face instead (90 MB)."
  python3 -m venv "$work/venv" && run "$work/venv/bin/pip" install --quiet huggingface_hub &&
    run "$work/venv/bin/hf" download sentence-transformers/all-MiniLM-L6-v2 --local-dir "$work/weights" config.json \
      model.safetensors modules.json 1_Pooling/config.json special_tokens_map.json tokenizer.json \
      tokenizer_config.json >&2 || return
  # Ollama reads no subfolder, so the pooling settings move into the main file.
  python3 - "$work/weights" <<'PYTHON' || return
import json, os, sys
os.chdir(sys.argv[1])
config, pooling, modules = (json.load(open(name)) for name in ["config.json", "1_Pooling/config.json", "modules.json"])
json.dump(config | pooling, open("config.json", "w"))
json.dump([it | {"path": "."} if it["path"] == "1_Pooling" else it for it in modules], open("modules.json", "w"))
PYTHON
  echo 'FROM ./weights' >"$work/Modelfile"
  run ollama create "$imported_embedding_model" --file "$work/Modelfile" && rm -rf "$work"
}
