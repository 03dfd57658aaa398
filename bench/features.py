#!/usr/bin/env python3
"""features.py: times each feature through its interface, at a usual size and at ten times that, as Markdown.

Needs $ERRAND_BIN and `bench/setup`. Work that is linear shows a growth of at most 10, and an indexed read about 1.
"""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from statistics import median
from typing import Any

import lab
from lab import Request, Server, chat, drive


def turns(count: int) -> list[dict[str, str]]:
    """A client's history of `count` messages, then the question."""
    past = [{"role": ("user", "assistant")[n % 2], "content": f"Message {n}: {'word ' * 40}"} for n in range(count)]
    return [*past, {"role": "user", "content": lab.ASK}]


def posted(path: str, body: Any, stream: bool = True) -> Request:
    return Request(path, json.dumps(body), stream=stream)


def openai(count: int, stream: bool) -> Request:
    return posted("/v1/chat/completions", {"model": "default", "stream": stream, "messages": turns(count)}, stream)


def ai_sdk(count: int) -> Request:
    parts = [{"role": it["role"], "parts": [{"type": "text", "text": it["content"]}]} for it in turns(count)]
    return posted("/api/ai-sdk", {"id": "{id}", "messages": [it | {"id": f"m{n}"} for n, it in enumerate(parts)]})


def ag_ui(count: int) -> Request:
    messages = [it | {"id": f"m{n}"} for n, it in enumerate(turns(count))]
    return posted("/api/ag-ui", {"threadId": "{id}", "runId": "{id}", "messages": messages})


def replay(server: Server, steps: int) -> Request:
    question = {"user_input": f"chain-{steps} tokens-{steps * 200}", "mode": "react", "max_steps": 50}
    run = lab.call_json(server.port, "/api/agent/call_agent", question)
    return Request(f"/api/runs/{run['run_id']}/events", method="GET", stream=True)


def line(feature: str, sizes: str, small: float, large: float) -> None:
    print(f"| {feature} | {sizes} | {small:.2f} | {large:.2f} | {large / small:.1f} |", flush=True)


def cpu_ms(server: Server, request: Request) -> float:
    drive(server, request, count=3)
    result = drive(server, request, count=300, seconds=1.5)
    if result["failed"]:
        raise SystemExit(f"{request.path}: {result['errors']}")
    return float(result["cpu_ms_per_req"])


def requests(server: Server) -> None:
    cases: list[tuple[str, int, int, Callable[[int], Request]]] = [
        ("`/v1`, messages of history", 20, 200, lambda n: openai(n, stream=False)),
        ("`/v1` streamed, messages of history", 20, 200, lambda n: openai(n, stream=True)),
        ("AI SDK, messages of history", 20, 200, ai_sdk),
        ("AG-UI, messages of history", 20, 200, ag_ui),
        ("Streamed answer, tokens", 500, 5000, lambda n: chat("errand", f"tokens-{n}", stream=True)),
        ("Replaying a run, tool calls", 4, 40, lambda n: replay(server, n)),
        ("Plan, dependent steps", 3, 32, lambda n: chat("errand", f"chain-{n}")),
        ("Input, kB", 20, 200, lambda n: chat("errand", f"{lab.ASK} {'word ' * n * 200}")),
        ("Tool result, kB", 100, 1000, lambda n: chat("errand", f"blob-{n * 1000}")),
    ]
    for feature, small, large, request in cases:
        line(feature, f"{small:,}; {large:,}", cpu_ms(server, request(small)), cpu_ms(server, request(large)))


def stored_runs(server: Server) -> None:
    said = [{"role": "user", "content": f"Note {n} is about the harbour at pier{n}."} for n in range(200)]
    lab.call_json(server.port, "/api/conversations/notes/messages", {"messages": said})
    reads = {
        "List runs": "/api/runs",
        "List failed runs": "/api/runs?status=failed",
        "List conversations": "/api/conversations",
        "Search a conversation": "/api/conversations/notes/search?q=harbour+pier17",
    }
    figures = []
    for more in (10_000, 90_000):
        run = drive(server, chat("errand"), at_once=64, count=more)["cpu_ms_per_req"]
        listed = [cpu_ms(server, Request(path, method="GET", expect="items")) for path in reads.values()]
        figures.append([*listed, run, server.rss_mib()])
    for feature, small, large in zip([*reads, "A run", "Resident memory (MiB)"], *figures, strict=True):
        line(f"{feature}, runs stored", "10,000; 100,000", small, large)


def command_ms(folder: Path, *args: str) -> float:
    start, env = time.monotonic(), {"PATH": os.environ["PATH"]} | lab.errand_settings(folder)
    subprocess.run([os.environ["ERRAND_BIN"], *args], cwd=folder, env=env, check=True, capture_output=True)
    return (time.monotonic() - start) * 1e3


def import_ms(conversations: int) -> float:
    with tempfile.TemporaryDirectory(dir=lab.WORK) as scratch:
        for number in range(conversations):
            folder = Path(scratch, "saved", f"c{number}")
            folder.mkdir(parents=True)
            (folder / "conversation.json").write_text(json.dumps(turns(99)))
        return command_ms(Path(scratch), "import", "saved")


def commands(server: Server) -> None:
    line("`errand import` (wall ms), conversations of 100 messages", "100; 1,000", import_ms(100), import_ms(1000))
    with tempfile.TemporaryDirectory(dir=lab.WORK) as empty:
        small, large = (median(command_ms(it, "ask", lab.ASK) for _ in range(9)) for it in (Path(empty), server.folder))
    line("`errand ask` (wall ms), runs stored", "0; 100,000", small, large)


print("| Feature | Sizes | Small, CPU ms | Large, CPU ms | Growth |\n|---|---|---|---|---|")
with lab.upstream():
    with lab.server("errand", config=lab.WORK_TOOL) as errand:
        requests(errand)
    with lab.server("errand") as errand:
        stored_runs(errand)
        commands(errand)
