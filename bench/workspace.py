#!/usr/bin/env python3
"""workspace.py: what 50 MiB of files cost a Python call, as Markdown. Needs $ERRAND_BIN and curl.

A call's time is measured at a scripted model: from its reply with the call to the request with the result.
"""

import json
import os
import subprocess
import tempfile
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from statistics import median

import lab

CALLS = 20
TOTAL_BYTES = 50 << 20
READ_ALL = "import os; sum(len(open(name, 'rb').read()) for name in os.listdir())"
moments: list[float] = []


class Model(BaseHTTPRequestHandler):
    """Runs the first line of the user's message as code, then answers."""

    def do_POST(self) -> None:
        last = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"][-1]
        moments.append(time.perf_counter())
        message: dict[str, object] = {"content": "Done."}
        if last["role"] == "user":
            function = {"name": "python", "arguments": json.dumps({"code": last["content"].splitlines()[0]})}
            message = {"tool_calls": [{"id": "c", "function": function}]}
        body = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]})
        head = f"HTTP/1.0 200 OK\r\ncontent-type: application/json\r\ncontent-length: {len(body)}"
        self.wfile.write(f"{head}\r\n\r\n{body}".encode())


def milliseconds(conversation: str, code: str, files: list[Path], expected: int) -> float:
    time.sleep(0.1)  # A real model takes longer than this, and the next spare gets ready meanwhile.
    fields = [f"user_input={code}", f"conversation_id={conversation}", "mode=react"]
    form = [word for field in fields for word in ("--form-string", field)]
    form += [word for file in files for word in ("-F", f"files=@{file}")]
    reply = subprocess.check_output(["curl", "-sS", *form, f"http://127.0.0.1:{lab.PORT}/api/agent/call_agent"])
    if json.loads(reply).get("tool_calls", [{}])[0].get("output") != str(expected):
        raise SystemExit(f"{conversation}: {reply.decode()}")
    return (moments[-1] - moments[-2]) * 1000


def measure(folder: Path, label: str, count: int, code: str, expected: int) -> None:
    files = [folder / f"{number}.bin" for number in range(count)]
    for file in files:
        file.write_bytes(os.urandom(TOTAL_BYTES // count))
    conversation = os.urandom(8).hex()
    first = milliseconds(conversation, code, files, expected)
    rest = [milliseconds(conversation, code, [], expected) for _ in range(CALLS)]
    print(f"| {label} | {first:.1f} | {median(rest):.1f} |", flush=True)


def main() -> None:
    model = HTTPServer(("127.0.0.1", 0), Model)
    threading.Thread(target=model.serve_forever, daemon=True).start()
    lab.WORK.mkdir(parents=True, exist_ok=True)
    url = f"http://127.0.0.1:{model.server_port}/v1"
    settings = {"OPENAI_API_BASE_URL": url, "ERRAND_TOOLS": "python", "CONVERSATION_MEMORY_THRESHOLD": "1000"}
    with lab.server("errand", port=lab.PORT, core=0, config="", **settings), tempfile.TemporaryDirectory() as scratch:
        milliseconds("warm-up", "1", [], 1)
        print("| Workspace | First call, ms | Median, ms |\n|---|---|---|")
        measure(Path(scratch), "Empty", 0, "1", 1)
        measure(Path(scratch), "50 MiB in one file, untouched", 1, "1", 1)
        measure(Path(scratch), "50 MiB in 16 files, untouched", 16, "1", 1)
        measure(Path(scratch), "50 MiB in one file, all read", 1, READ_ALL, TOTAL_BYTES)


if __name__ == "__main__":
    main()
