"""An MCP server on standard input and output. Arguments: `old`, `new` or `silent`, then names of further tools.

The tool `replay` gives the result that it is sent. `pages.json`, if there is one, has the list of tools by cursor.
"""

import json
import os
import signal
import subprocess
import sys
import time

revision, *names = sys.argv[1:]
# The worst kind of child: it ignores both its input and SIGTERM.
signal.signal(signal.SIGTERM, signal.SIG_IGN)
helper = subprocess.Popen(["sleep", "600"], stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
with open("pids", "a") as pids:
    print(os.getpid(), helper.pid, file=pids)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def text(value):
    return {"content": [{"type": "text", "text": str(value)}]}


def call(name, arguments):
    if name == "crash":
        os._exit(1)
    if name == "grow":
        names.append("grown")
        send(method="notifications/tools/list_changed")
    if name == "replay":
        return json.loads(arguments["text"])
    special = {
        "environment": text(" ".join(os.environ)),
        "fail": {**text("no such note"), "isError": True},
        "draw": {"content": [{"type": "image", "mimeType": "image/png", "data": "UE5H"}]},
        "structured": {"content": [], "structuredContent": {"total": 7}},
    }
    return special.get(name) or text(f"{name}: {arguments.get('text', '')}")


def answer(method, params):
    about = {"capabilities": {"tools": {"listChanged": True}}, "serverInfo": {"name": "test", "version": "1"}}
    if (method, revision) == ("initialize", "old"):
        return {"protocolVersion": "2024-11-05", **about}
    if (method, revision) == ("server/discover", "new"):
        return {"supportedVersions": ["2026-07-28"], "ttlMs": 0, "cacheScope": "private", **about}
    if method == "tools/list" and os.path.exists("pages.json"):
        with open("pages.json") as pages:
            return json.load(pages).get(params.get("cursor") or "first")
    if method == "tools/list":
        schema = {"type": "object", "properties": {"text": {"type": "string"}}}
        return {"tools": [{"name": name, "inputSchema": schema} for name in names]}
    if method == "tools/call":
        return call(params["name"], params.get("arguments", {}))


print("A banner that is not JSON", flush=True)
for request in map(json.loads, sys.stdin):
    params = request.get("params") or {}
    if "id" not in request or revision == "silent" or params.get("name") == "hang":
        continue
    if result := answer(request["method"], params):
        send(id=request["id"], result={"resultType": "complete", **result} if revision == "new" else result)
    else:
        send(id=request["id"], error={"code": -32601, "message": "Method not found"})
time.sleep(600)
