"""Times the python tool through a running service.

    ERRAND_PYTHON=$(scripts/python-env) python3 bench/python_tool.py target/release/errand

A call's time is measured at a scripted model: from its reply with the call to the request with the result. That
includes the service's own work, which the calculator's row shows alone.
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer

CALLS = 30
CASES = {
    "calculator": ("calculator", {"expression": "1 + 1"}),
    "print(1)": ("python", {"code": "print(1)"}),
    "SymPy solve": ("python", {"code": "from sympy import *\nx = symbols('x')\nsolve(x**2 - 5*x + 6, x)"}),
    "pandas": ("python", {"code": "import pandas\npandas.DataFrame({'a': [1, 2]}).describe()"}),
    "plot": ("python", {"code": "import matplotlib.pyplot as plt\nplt.plot([1, 4, 9])"}),
    "print(1), all loaded": ("python", {"code": "print(1)"}),
}
moments: list[float] = []


class Model(BaseHTTPRequestHandler):
    """Makes the call that the user's message names, then answers."""

    def do_POST(self) -> None:
        moments.append(time.perf_counter())
        last = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
        message: dict[str, object] = {"content": "Done."}
        if last["role"] == "user":
            name, arguments = CASES[last["content"]]
            message = {"tool_calls": [{"id": "c", "function": {"name": name, "arguments": json.dumps(arguments)}}]}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]})
        head = f"HTTP/1.0 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
        self.wfile.write(f"{head}\r\n\r\n{body}".encode())


def milliseconds(port: int, case: str) -> float:
    time.sleep(0.1)  # A real model takes longer than this, and the next spare gets ready meanwhile.
    body = json.dumps({"user_input": case, "mode": "react"}).encode()
    url = f"http://127.0.0.1:{port}/api/agent/call_agent"
    with urllib.request.urlopen(urllib.request.Request(url, body, {"content-type": "application/json"})) as reply:
        call = json.load(reply)["tool_calls"][0]
    if call["status"] != "ok":
        sys.exit(f"{case}: {call['output']}")
    return (moments[-1] - moments[-2]) * 1000


def main(binary: str) -> None:
    model = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    env = {name: value for name, value in os.environ.items() if name.startswith(("PATH", "HOME", "ERRAND_PYTHON"))}
    env |= {"OPENAI_API_BASE_URL": f"http://127.0.0.1:{model.server_port}/v1", "OPENAI_MODEL": "scripted"}
    env |= {"OPENAI_API_KEY": "none", "ERRAND_TOOLS": "python,calculator", "ERRAND_PORT": str(port)}
    command = [os.path.abspath(binary), "serve"]
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command, cwd=folder, env=env, stderr=subprocess.DEVNULL) as service,
    ):
        try:
            time.sleep(10)  # For start-up and the first spare.
            print(f"{'ms':<22}{'first':>8}{'median':>8}")
            for case in CASES:
                first, *rest = (milliseconds(port, case) for _ in range(CALLS + 1))
                print(f"{case:<22}{first:>8.1f}{statistics.median(rest):>8.1f}")
        finally:
            service.terminate()


if __name__ == "__main__":
    main(sys.argv[1])
