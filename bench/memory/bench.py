#!/usr/bin/env python3
"""bench.py [quality] [turns] [search] [imported]: measures memory in $ERRAND_BIN, one JSON line for each figure.

It uses SQLite, or the server that ERRAND_TEST_POSTGRES names (see scripts/with-postgres). Linux only.
"""

import http.client
import json
import os
import re
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice
from pathlib import Path
from statistics import mean, median
from typing import Any
from urllib.parse import quote

BINARY = Path(os.environ["ERRAND_BIN"]).resolve()
POSTGRES = os.environ.get("ERRAND_TEST_POSTGRES")


class Story:
    """A file's messages, and its questions with the indexes of the messages that each needs."""

    def __init__(self, name: str) -> None:
        self.messages: list[str] = []
        self.questions: list[tuple[str, set[int]]] = []
        places: dict[str, int] = {}
        for line in Path(__file__).with_name(f"{name}.txt").read_text().splitlines():
            text, *labels = line.split(" @")
            if text.startswith("? "):
                self.questions.append((text[2:], {places[label] for label in labels}))
            elif text and not text.startswith("#"):
                places |= dict.fromkeys(labels, len(self.messages))
                self.messages.append(text)


STORIES = {name: Story(name) for name in ("tune", "held-out")}
EVERYDAY = [message for story in STORIES.values() for message in story.messages]
QUESTIONS = [question for story in STORIES.values() for question, _ in story.questions]


class Model(BaseHTTPRequestHandler):
    """Calls the calculator, then answers in 200 words; writes notes of about 600 bytes."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    prompt_bytes = 0

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"]))
        Model.prompt_bytes += len(body)
        request = json.loads(body)
        message: dict[str, Any] = {"content": "tok " * 200}
        if "response_format" in request:
            message["content"] = json.dumps({"summary": "Sums. " * 50, "facts": EVERYDAY[:5], "open_tasks": []})
        elif request["messages"][-1]["role"] != "tool":
            call = {"name": "calculator", "arguments": '{"expression": "121*3+42"}'}
            message = {"tool_calls": [{"id": "c", "type": "function", "function": call}]}
        reply = json.dumps({"choices": [{"message": message, "finish_reason": "stop"}]}).encode()
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)

    def log_message(self, *_: object) -> None:
        pass


def psql(url: str, statement: str) -> str:
    return subprocess.run(["psql", url, "-Atc", statement], check=True, capture_output=True, text=True).stdout


class Errand:
    def __init__(self, folder: Path, model_port: int, settings: dict[str, str]) -> None:
        self.folder, self.database = folder, f"sqlite://{folder}/errand.db"
        if POSTGRES:
            name = f"bench_{uuid.uuid4().hex}"
            psql(f"{POSTGRES}/postgres", f"CREATE DATABASE {name}")
            self.database = f"{POSTGRES}/{name}"
        self.env = settings | {
            "DATABASE_URL": self.database,
            "ERRAND_PORT": "0",
            "ERRAND_TOOLS": "calculator",
            "OPENAI_API_BASE_URL": f"http://127.0.0.1:{model_port}/v1",
            "OPENAI_API_KEY": "none",
            "OPENAI_MODEL": "scripted",
        }
        log = folder / "log"
        with log.open("w") as stderr:
            self.process = subprocess.Popen([BINARY, "serve"], cwd=folder, env=self.env, stderr=stderr)
        while not (listening := re.search(r"http://(127\.0\.0\.1:\d+)", log.read_text())):
            if self.process.poll() is not None:
                raise SystemExit(log.read_text())
            time.sleep(0.02)
        self.address = listening[1]
        self.connection = http.client.HTTPConnection(self.address)

    def request(self, path: str, body: object = None, method: str | None = None) -> Any:
        method = method or ("POST" if body else "GET")
        self.connection.request(method, path, json.dumps(body) if body else None, {"content-type": "application/json"})
        reply = self.connection.getresponse()
        text = reply.read()
        if reply.status >= 300:
            raise SystemExit(f"{path}: {text!r}")
        return json.loads(text or "null")

    def load(self, conversations: dict[str, list[str]]) -> float:
        """Imports them, and returns the seconds that took."""
        source = self.folder / uuid.uuid4().hex
        for name, texts in conversations.items():
            (source / name).mkdir(parents=True)
            messages = [{"role": role, "content": text} for role, text in zip(cycle(("user", "assistant")), texts)]
            (source / name / "conversation.json").write_text(json.dumps(messages))
        start = time.perf_counter()
        subprocess.run([BINARY, "import", source], cwd=self.folder, env=self.env, check=True, stdout=subprocess.DEVNULL)
        self.connection.close()  # It may have been idle for too long.
        return round(time.perf_counter() - start, 2)

    def search(self, conversation: str, query: str, limit: int = 30) -> set[int]:
        found = self.request(f"/api/conversations/{conversation}/search?q={quote(query)}&limit={limit}")
        return {message["index"] for message in found["items"]}

    def say(self, conversation: str, text: str) -> None:
        self.request("/api/agent/call_agent", {"conversation_id": conversation, "user_input": text})

    def cpu_ms(self) -> float:
        tasks = Path(f"/proc/{self.process.pid}/task").iterdir()
        return sum(int((task / "schedstat").read_text().split()[0]) for task in tasks) / 1e6

    def database_kib(self) -> int:
        if POSTGRES:
            return int(psql(self.database, "SELECT pg_database_size(current_database())")) >> 10
        with closing(sqlite3.connect(self.folder / "errand.db")) as db:
            return (
                int(db.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size").fetchone()[0])
                >> 10
            )


@contextmanager
def serving(**settings: str) -> Iterator[Errand]:
    with ThreadingHTTPServer(("127.0.0.1", 0), Model) as model, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=model.serve_forever, daemon=True).start()
        errand = Errand(Path(folder), model.server_port, settings)
        try:
            yield errand
        finally:
            errand.process.terminate()
            errand.process.wait()
            model.shutdown()


def report(case: str, **figures: object) -> None:
    print(json.dumps({"case": case, "database": "postgres" if POSTGRES else "sqlite", **figures}), flush=True)


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    start = time.perf_counter()
    work(*arguments)
    return round((time.perf_counter() - start) * 1e3, 2)


def quality() -> None:
    """The share of needed messages that are found. Each story is searched with the other around it."""
    with closing(sqlite3.connect(":memory:")) as plain, serving() as errand:
        plain.execute("CREATE VIRTUAL TABLE m USING fts5 (content, tokenize = porter)")
        plain.executemany("INSERT INTO m (rowid, content) VALUES (?, ?)", enumerate(EVERYDAY))

        def recipe(question: str, limit: int) -> set[int]:
            words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
            hits = plain.execute("SELECT rowid FROM m WHERE m MATCH ? ORDER BY rank LIMIT ?", (words, limit // 3))
            return {hit + step for (hit,) in hits for step in (-1, 0, 1)}

        errand.load({"c": EVERYDAY})
        searches: dict[str, Callable[[str, int], set[int]]] = {
            "plain_fts5": recipe,
            "errand": lambda question, limit: errand.search("c", question, limit),
        }
        offset = 0
        for name, story in STORIES.items():
            cases = [(question, {offset + index for index in needed}) for question, needed in story.questions]
            offset += len(story.messages)
            for limit in (9, 30):
                shares = {
                    searcher: round(
                        mean(len(find(question, limit) & needed) / len(needed) for question, needed in cases), 3
                    )
                    for searcher, find in searches.items()
                }
                report(f"quality-{name}", messages=len(EVERYDAY), questions=len(cases), limit=limit, **shares)


def turns() -> None:
    """Means over 24 turns, which hold four summaries. Every request matches every earlier one, the worst for recall."""
    with serving() as errand:
        done, empty = 0, errand.database_kib()
        for turn in (30, 200, 1000, 2000):
            for number in range(done, turn + 12):
                if number == turn - 12:
                    cpu, sent = errand.cpu_ms(), Model.prompt_bytes
                errand.say("c", f"Please calculate (121*3)+42 for order {number}")
            done = turn + 12
            cpu_ms, prompt_bytes = round((errand.cpu_ms() - cpu) / 24, 2), (Model.prompt_bytes - sent) // 24
            report(f"turn-{turn}", cpu_ms=cpu_ms, prompt_bytes=prompt_bytes, database_kib=errand.database_kib() - empty)


def search_ms(errand: Errand, conversation: str) -> float:
    return median(milliseconds(errand.search, conversation, question) for question in QUESTIONS * 3)


def search() -> None:
    """The others hold the same words, and are all indexed."""
    with serving() as errand:
        errand.load({"c": EVERYDAY * 3})
        report("search-alone", ms=search_ms(errand, "c"))
        errand.load({f"other-{n}": list(islice(cycle(EVERYDAY), n % 100, n % 100 + 20)) for n in range(10_000)})
        report("search-beside-10000", ms=search_ms(errand, "c"))


def imported() -> None:
    """With summaries off, so that none of the messages is covered."""
    for count in (10_000, 100_000):
        with serving(CONVERSATION_MEMORY_THRESHOLD="1000000") as errand:
            seconds = errand.load({"c": list(islice(cycle(EVERYDAY), count))})
            report(
                f"imported-{count}",
                import_s=seconds,
                search_ms=search_ms(errand, "c"),
                run_ms=median(milliseconds(errand.say, "c", question) for question in QUESTIONS[:9]),
                erase_ms=milliseconds(errand.request, "/api/conversations/c", None, "DELETE"),
            )


if __name__ == "__main__":
    phases = {phase.__name__: phase for phase in (quality, turns, search, imported)}
    for name in sys.argv[1:] or phases:
        phases[name]()
