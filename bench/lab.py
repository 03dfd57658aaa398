"""What the benchmarks share: starting the scripted model and the servers, and loading them."""

import http.client
import json
import os
import resource
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlencode

HERE = Path(__file__).resolve().parent
CACHE = Path(os.getenv("XDG_CACHE_HOME", Path.home() / ".cache"))
WORK = Path(os.getenv("BENCH_DIR", CACHE / "errand/bench"))
LOADLAB = WORK / "target/release/loadlab"
UPSTREAM_PORT = int(os.getenv("UPSTREAM_PORT", "18100"))
PORT = UPSTREAM_PORT + 1
UPSTREAM = f"http://127.0.0.1:{UPSTREAM_PORT}"
SERVER_CORE, CLIENT_CORE = 0, 1
JSON, FORM = "application/json", "application/x-www-form-urlencoded"
ASK = "Please calculate (121*3)+42"

# An HTTP tool on the scripted model's server, which takes as long and returns as much as it is told.
WORK_TOOL = f"""
[tools.work]
description = "Do some work."
method = "GET"
url = "{UPSTREAM}/work"
parameters = {{ type = "object", properties = {{ ms = {{ type = "integer" }}, bytes = {{ type = "integer" }} }} }}
"""

Row = dict[str, Any]

# Both are inherited by the scripted model and the load generator.
os.sched_setaffinity(0, {CLIENT_CORE})
resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)


@dataclass
class Request:
    """`{id}` in the path or the body becomes a new id each time that it is sent."""

    path: str
    body: str = ""
    content_type: str = JSON
    method: str = "POST"
    stream: bool = False
    expect: str = "OMEGA"


@dataclass
class Server:
    pid: int
    port: int
    startup_ms: float
    folder: Path

    def rss_mib(self) -> float:
        return int(Path(f"/proc/{self.pid}/status").read_text().split("VmRSS:")[1].split()[0]) / 1024


def chat(peer: str, message: str = ASK, *, stream: bool = False, conversation: str = "{id}", **extra: Any) -> Request:
    """The request that sends `message` to `peer`."""
    if peer == "errand":
        body = json.dumps({"user_input": message, "conversation_id": conversation, **extra})
        return Request(f"/api/agent/{'stream_agent' if stream else 'call_agent'}", body, stream=stream)
    if peer == "agno":
        form = urlencode({"message": message, "session_id": conversation, "stream": stream}, safe="{}")
        return Request("/agents/calc/runs", form, FORM, stream=stream)
    if peer == "mastra":
        body = json.dumps({"messages": message, "memory": {"thread": conversation, "resource": conversation}})
        return Request(f"/api/agents/calc/{'stream' if stream else 'generate'}", body, stream=stream)
    return Request(f"/chat/{conversation}", json.dumps({"message": message, "stream": stream}), stream=stream)


def call(port: int, path: str, body: str | None = None) -> bytes | None:
    """The reply's body, or None unless it was a success."""
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=120)
    try:
        connection.request("GET" if body is None else "POST", path, body, {"content-type": JSON})
        reply = connection.getresponse()
        return reply.read() if reply.status < 300 else None
    except (OSError, http.client.HTTPException):
        return None
    finally:
        connection.close()


def call_json(port: int, path: str, body: Any = None) -> Any:
    reply = call(port, path, None if body is None else json.dumps(body))
    if reply is None:
        raise SystemExit(f"{path} failed")
    return json.loads(reply)


@contextmanager
def serving(
    command: Sequence[object], port: int, ready: str, folder: Path, env: dict[str, str], log: IO[str] | None = None
) -> Iterator[Server]:
    if call(port, ready) is not None:
        raise SystemExit(f"port {port} is already in use")
    start = time.monotonic()
    process = subprocess.Popen([str(part) for part in command], cwd=folder, env=env, stdout=log, stderr=log)
    try:
        while call(port, ready) is None:
            if process.poll() is not None or time.monotonic() - start > 90:
                raise SystemExit(f"did not start: {command}")
            time.sleep(0.002)
        yield Server(process.pid, port, (time.monotonic() - start) * 1e3, folder)
    finally:
        process.kill()
        process.wait()


def upstream(first_token_ms: int = 0, token_ms: int = 0) -> AbstractContextManager[Server]:
    pacing = ["--first-token-ms", first_token_ms, "--token-ms", token_ms]
    return serving([LOADLAB, "upstream", "--port", UPSTREAM_PORT, *pacing], UPSTREAM_PORT, "/stats", WORK, {})


def errand_settings(folder: Path, port: int = PORT) -> dict[str, str]:
    """The defaults, but for the model, the database's place, and the one tool that the peers have too."""
    model = {"OPENAI_API_BASE_URL": f"{UPSTREAM}/v1", "OPENAI_API_KEY": "unused", "OPENAI_MODEL": "mock"}
    return model | {
        "ERRAND_PORT": str(port),
        "DATABASE_URL": f"sqlite://{folder}/chat.db",
        "ERRAND_TOOLS": "calculator",
    }


def launch(peer: str, folder: Path, port: int) -> tuple[list[object], dict[str, str]]:
    if peer == "errand":
        return [os.environ["ERRAND_BIN"], "serve"], errand_settings(folder, port)
    env = {
        "PORT": str(port),
        "DB": f"{folder}/chat.db",
        "OPENAI_BASE_URL": f"{UPSTREAM}/v1",
        "OPENAI_API_KEY": "unused",
    }
    env |= {"AGNO_TELEMETRY": "false", "LANGSMITH_TRACING": "false", "DO_NOT_TRACK": "1", "PYDANTIC_AI_NO_BANNER": "1"}
    env |= {"MASTRA_TELEMETRY_DISABLED": "1", "MASTRA_AUTO_REFRESH_PROVIDERS": "false", "NODE_ENV": "production"}
    if peer == "rig":
        return [WORK / "target/release/rig-peer"], env
    if peer == "mastra":
        return [WORK / "node/bin/node", WORK / "mastra/server.js"], env
    uvicorn = f"-m uvicorn app:app --host 127.0.0.1 --port {port} --loop uvloop --http httptools --log-level warning"
    options = [*uvicorn.split(), "--no-access-log", "--timeout-keep-alive", 75, "--app-dir", HERE / "peers" / peer]
    return [WORK / f"venv-{peer}/bin/python", *options], env | {"PYTHONPATH": str(HERE / "peers")}


@contextmanager
def server(
    peer: str, *, port: int = PORT, core: int = SERVER_CORE, config: str = "", **settings: str
) -> Iterator[Server]:
    """Runs `peer` on one core and a fresh database."""
    with tempfile.TemporaryDirectory(dir=WORK) as scratch, open(WORK / f"{peer}-{port}.log", "w") as log:
        folder = Path(scratch)
        (folder / "errand.toml").write_text(config)
        command, env = launch(peer, folder, port)
        env = {"PATH": os.environ["PATH"], "HOME": scratch} | env | settings
        ready = "/healthz" if peer == "errand" else "/health"
        with serving(["taskset", "-c", core, *command], port, ready, folder, env, log) as running:
            yield running


def core_busy_ms() -> float:
    fields = Path("/proc/stat").read_text().split(f"cpu{SERVER_CORE} ")[1].split()
    return sum(int(fields[i]) for i in (0, 1, 2, 5, 6, 7)) * 1e3 / os.sysconf("SC_CLK_TCK")


def drive(
    target: Server, request: Request, *, at_once: int = 1, count: int = 1_000_000, seconds: float = 150, ramp: float = 0
) -> Row:
    """Sends `request` until `count` or `seconds` is reached."""
    body = target.folder / "body"
    body.write_text(request.body)
    options = {
        "url": f"http://127.0.0.1:{target.port}{request.path}",
        "method": request.method,
        "body-template": body,
        "content-type": request.content_type,
        "expect": request.expect,
        "concurrency": at_once,
        "requests": count,
        "max-seconds": seconds,
        "ramp-seconds": ramp,
        "timeout": 120,
        "pid": target.pid,
    }
    command = [str(LOADLAB), "drive", *(f"--{name}={value}" for name, value in options.items())]
    before, busy = call_json(UPSTREAM_PORT, "/stats"), core_busy_ms()
    result: Row = json.loads(subprocess.check_output(command + ["--sse"] * request.stream))
    after, sent = call_json(UPSTREAM_PORT, "/stats"), result["ok"] + result["failed"]
    # What else ran on the server's core, which shows when the machine was not idle.
    other_ms = core_busy_ms() - busy - result["cpu_ms_per_req"] * sent
    result["other_load_pct"] = round(other_ms / max(result["seconds"], 0.01) / 10)
    return result | {f"upstream_{key}": round((after[key] - before[key]) / sent, 2) for key in after}


def report(peer: str, case: str, result: Row) -> None:
    print(json.dumps({"peer": peer, "case": case, **result}), flush=True)
