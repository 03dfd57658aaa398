"""Runs inside the image: the service starts, not as root, and answers a run that needs its python tool."""

import json
import os
import secrets
import subprocess
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

CODE = """
import matplotlib.pyplot as plt, numpy, pandas, sympy
plt.plot(numpy.arange(3))
plt.show()
print(sympy.factorint(int(pandas.Series([400, 5]).sum())))
"""


class Model(BaseHTTPRequestHandler):
    """Calls the python tool, then repeats its result."""

    def do_POST(self):
        last = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["messages"][-1]
        call = {"id": "c", "function": {"name": "python", "arguments": json.dumps({"code": CODE})}}
        message = {"content": last["content"]} if last["role"] == "tool" else {"tool_calls": [call]}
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
    [call] = run["tool_calls"]
    assert call["status"] == "ok" and call["artifacts"] and "{3: 4, 5: 1}" in run["answer"], run
finally:
    service.terminate()
assert service.wait() == 0
print(f"\nThe image answered as user {os.getuid()}.")
