"""Stands in for `ollama serve` and `ollama pull`. Its models are the files in $HOME/models, and each says its name."""

import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import urlsplit

MODELS = Path.home() / "models"


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {})

    def do_POST(self):
        model = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["model"]
        chat = {"message": {"role": "assistant", "content": model}, "done": True, "done_reason": "stop"}
        if self.path == "/api/embed" and (MODELS / model).exists():
            (Path.home() / f"embedded-by-{model}").touch()
        self.reply(200 if (MODELS / model).exists() else 404, chat | {"embeddings": [[1.0]]})

    def reply(self, status, body):
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


if sys.argv[1] == "serve":
    HTTPServer(("127.0.0.1", urlsplit(os.environ["OLLAMA_HOST"]).port), Handler).serve_forever()
elif sys.argv[2] == "no-such-model":
    sys.exit("file does not exist")
else:
    MODELS.mkdir(exist_ok=True)
    (MODELS / sys.argv[2]).touch()
