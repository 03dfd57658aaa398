#!/usr/bin/env python3
"""Scores agents on one world's tasks with one real model on Ollama.

    ERRAND_BIN=target/debug/errand bench/tasks/run.py bench/tasks/worlds/shop.py errand pydantic-ai

A task is right when the answer holds the expected values and exactly the expected writes happened.
"""

import argparse
import inspect
import json
import os
import re
import runpy
import subprocess
import tempfile
import threading
import time
import urllib.error
import urllib.request
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

# The same for every agent. Errand's own limit on turns is its default.
MAX_TURNS, MAX_TOKENS = 10, 400

parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
parser.add_argument("world")
parser.add_argument("agents", nargs="+", help="errand, errand:native, errand:text or pydantic-ai")
parser.add_argument("--url", default="http://127.0.0.1:11434")
parser.add_argument("--model", default="errand-smollm3")
options = parser.parse_args()
world = runpy.run_path(options.world)
tools = {tool.__name__: tool for tool in world["TOOLS"]}


@dataclass
class Outcome:
    answer: str
    model_calls: int
    input_tokens: int
    output_tokens: int


Ask = Callable[[str], Outcome]


class Tools(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        arguments = json.loads(self.rfile.read(int(self.headers["content-length"])))
        body = json.dumps(tools[self.path[1:]](**arguments)).encode()
        self.send_response(200)
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        pass


def errand_toml(tools_url: str) -> str:
    text = f"[agents.default]\ninstructions = {json.dumps(world['INSTRUCTIONS'])}\n"
    for name, tool in tools.items():
        fields = inspect.signature(tool).parameters
        text += f"""
[tools.{name}]
description = {json.dumps(tool.__doc__)}
url = "{tools_url}/{name}"
idempotent = {json.dumps(name not in world["WRITING"])}
parameters.type = "object"
parameters.required = {json.dumps(list(fields))}
parameters.additionalProperties = false
"""
        for field in fields.values():
            text += (
                f'parameters.properties.{field.name}.type = "{"integer" if field.annotation is int else "string"}"\n'
            )
    return text


@contextmanager
def errand(protocol: str = "") -> Iterator[Ask]:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Tools)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    settings = {
        "ERRAND_PORT": "0",
        "ERRAND_TOOLS": "none",
        "OLLAMA_API_BASE_URL": options.url,
        "OLLAMA_MODEL": options.model,
        "OLLAMA_MAX_OUTPUT_TOKENS": str(MAX_TOKENS),
        "OLLAMA_TOOL_PROTOCOL": protocol,
    }
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "errand.toml").write_text(errand_toml(f"http://127.0.0.1:{server.server_port}"))
        command = [os.path.abspath(os.environ["ERRAND_BIN"]), "serve"]
        process = subprocess.Popen(command, cwd=folder, env=settings, stderr=subprocess.PIPE, text=True)
        assert process.stderr
        url = next(json.loads(line)["url"] for line in process.stderr if '"listening"' in line)
        threading.Thread(target=process.stderr.read, daemon=True).start()

        def ask(question: str) -> Outcome:
            body = json.dumps({"user_input": question}).encode()
            try:
                run = json.load(urllib.request.urlopen(f"{url}/api/agent/call_agent", body))
            except urllib.error.HTTPError as failed:
                run = json.load(urllib.request.urlopen(f"{url}/api/runs/{json.load(failed)['run_id']}"))
            usage = run["usage"]
            return Outcome(run["answer"] or "", usage["model_calls"], usage["input_tokens"], usage["output_tokens"])

        try:
            yield ask
        finally:
            process.kill()
            process.wait()


@contextmanager
def pydantic_ai() -> Iterator[Ask]:
    from pydantic_ai import Agent, AgentRunError, RunUsage, UsageLimits
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.ollama import OllamaProvider

    model = OpenAIChatModel(options.model, provider=OllamaProvider(base_url=f"{options.url}/v1"))
    settings = {"temperature": 0, "max_tokens": MAX_TOKENS}
    agent = Agent(model, instructions=world["INSTRUCTIONS"], tools=list(tools.values()), model_settings=settings)

    def ask(question: str) -> Outcome:
        usage = RunUsage()
        try:
            answer = agent.run_sync(question, usage=usage, usage_limits=UsageLimits(request_limit=MAX_TURNS)).output
        except AgentRunError:
            answer = ""
        return Outcome(answer, usage.requests, usage.input_tokens, usage.output_tokens)

    yield ask


def score(ask: Ask) -> Counter[str]:
    totals: Counter[str] = Counter()
    for shape, question, patterns, writes in world["TASKS"]:
        world["WRITES"].clear()
        outcome = ask(question)
        made, wanted = Counter(world["WRITES"]), Counter(writes)
        found = [re.search(rf"(?<!\w)(?:{pattern})(?!\w)", outcome.answer, re.IGNORECASE) for pattern in patterns]
        is_right = bool(outcome.answer) and all(found) and made == wanted
        totals.update(
            right=is_right,
            wrong_writes=(made - wanted).total(),
            model_calls=outcome.model_calls,
            input_tokens=outcome.input_tokens,
            output_tokens=outcome.output_tokens,
        )
        mark = "ok   " if is_right else "WRONG"
        print(mark, shape, f"{outcome.model_calls} calls", world["WRITES"], repr(outcome.answer)[:130], flush=True)
    return totals


for agent_name in options.agents:
    kind, _, protocol = agent_name.partition(":")
    began = time.monotonic()
    with pydantic_ai() if kind == "pydantic-ai" else errand(protocol) as ask:
        figures = ", ".join(f"{name} {int(value)}" for name, value in score(ask).items())
    print(f"== {agent_name}, {len(world['TASKS'])} tasks: {figures}, {time.monotonic() - began:.0f} s", flush=True)
