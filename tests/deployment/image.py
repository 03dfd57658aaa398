"""Runs inside the image: the service starts, not as root, and answers a run that needs its python tool, an MCP server
that npx starts and one that uvx starts. Both servers are made here, so nothing is downloaded."""

import json
import os
import secrets
import subprocess
import tempfile
import threading
import urllib.request
import zipfile
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

CODE = """
import matplotlib.pyplot as plt, numpy, openpyxl, pandas, sympy
plt.plot(numpy.arange(3))
plt.show()
print(sympy.factorint(int(pandas.Series([400, 5]).sum())))
"""
# Each offers one tool, named after its language.
NODE_SERVER = """#!/usr/bin/env node
require("readline").createInterface({ input: process.stdin }).on("line", (line) => {
  const { id, method } = JSON.parse(line);
  const result = RESULTS[method];
  const reply = result ? { result } : { error: { code: -32601, message: "unknown" } };
  if (id !== undefined) console.log(JSON.stringify({ jsonrpc: "2.0", id, ...reply }));
});
"""
PYTHON_SERVER = """
import json, sys
def main():
    for request in map(json.loads, sys.stdin):
        result = RESULTS.get(request["method"])
        reply = {"result": result} if result else {"error": {"code": -32601, "message": "unknown"}}
        if "id" in request:
            print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
"""


def server(source, tool):
    about = {"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}}
    results = {
        "initialize": about | {"serverInfo": {"name": tool, "version": "1"}},
        "tools/list": {"tools": [{"name": tool, "inputSchema": {"type": "object"}}]},
        "tools/call": {"content": [{"type": "text", "text": f"{tool} ran"}]},
    }
    return source.replace("RESULTS", f"({json.dumps(results)})")


def write_config(folder):
    """Both launchers install their package into the home folder, and run it from there."""
    (folder / "package.json").write_text('{"name": "served", "version": "1.0.0", "bin": "server.js"}')
    (folder / "server.js").write_text(server(NODE_SERVER, "from_npx"))
    subprocess.run(["npm", "pack", "--offline", "--silent"], cwd=folder, check=True)
    with zipfile.ZipFile(folder / "served-1-py3-none-any.whl", "w") as wheel:
        wheel.writestr("served.py", server(PYTHON_SERVER, "from_uvx"))
        wheel.writestr("served-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: served\nVersion: 1\n")
        wheel.writestr("served-1.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr("served-1.dist-info/entry_points.txt", "[console_scripts]\nserved = served:main\n")
        wheel.writestr("served-1.dist-info/RECORD", "")
    (folder / "errand.toml").write_text(f"""
        [mcp.node]
        command = "npx"
        args = ["-y", "--offline", "--package", "{folder}/served-1.0.0.tgz", "served"]
        wait_secs = 60
        [mcp.py]
        command = "uvx"
        args = ["--offline", "--from", "{wheel.filename}", "served"]
        wait_secs = 60
    """)
    return str(folder / "errand.toml")


class Model(BaseHTTPRequestHandler):
    """Calls the three tools, then repeats their results."""

    def do_POST(self):
        messages = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"]
        results = [message["content"] for message in messages if message["role"] == "tool"]
        wanted = {"python": {"code": CODE}, "from_npx": {}, "from_uvx": {}}
        calls = [{"id": name, "function": {"name": name, "arguments": json.dumps(it)}} for name, it in wanted.items()]
        message = {"content": " ".join(results)} if results else {"tool_calls": calls}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode())


assert os.getuid() != 0, "the image runs as root"
model = ThreadingHTTPServer(("127.0.0.1", 0), Model)
threading.Thread(target=model.serve_forever, daemon=True).start()
key = secrets.token_hex(16)
settings = {
    "ERRAND_API_KEYS": f"test:{key}",
    "ERRAND_CONFIG": write_config(Path(tempfile.mkdtemp())),
    "ERRAND_TOOLS": "python",
    "OPENAI_API_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1",
    "OPENAI_API_KEY": "none",
    "OPENAI_MODEL": "scripted",
}
command = ["tini", "-s", "--", "errand", "serve", "--host", "127.0.0.1", "--port", "0"]
service = subprocess.Popen(command, env=os.environ | settings, stderr=subprocess.PIPE, text=True)
try:
    for line in service.stderr:
        print(line, end="")
        if url := json.loads(line).get("url"):
            break
    subprocess.run(["curl", "--fail", "--silent", f"{url}/readyz"], check=True)
    request = urllib.request.Request(
        f"{url}/api/agent/call_agent", b"user_input=Go", {"Authorization": f"Bearer {key}"}
    )
    run = json.load(urllib.request.urlopen(request, timeout=120))
    assert [call["status"] for call in run["tool_calls"]] == ["ok"] * 3 and run["tool_calls"][0]["artifacts"], run
    assert all(result in run["answer"] for result in ["{3: 4, 5: 1}", "from_npx ran", "from_uvx ran"]), run
    with urllib.request.urlopen(f"{url}/") as console:
        assert b"<script" in console.read(), "the console is not in the binary"
finally:
    service.terminate()
assert service.wait() == 0
print(f"\nThe image answered as user {os.getuid()}.")
