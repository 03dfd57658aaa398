#!/usr/bin/env python3
"""bench.py quality | scale [PASSAGES]: measures document search in $ERRAND_BIN, one JSON line for each figure.

`quality` asks questions.tsv of the Rust book in the toolchain's documentation. It needs an Ollama at $OLLAMA_HOST with
all-MiniLM-L6-v2 as $EMBEDDING_MODEL (default all-minilm), whose vectors it keeps in $BENCH_DIR for later runs.
`scale` uses scripted vectors, on SQLite or on the server that ERRAND_TEST_POSTGRES names. Linux only.
"""

import json
import os
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import tempfile
import threading
import time
import uuid
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import accumulate
from operator import mul
from pathlib import Path
from statistics import median, quantiles
from typing import Any
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

BINARY = Path(os.environ["ERRAND_BIN"]).resolve()
WORK = Path(os.getenv("BENCH_DIR", Path(os.getenv("XDG_CACHE_HOME", Path.home() / ".cache")) / "errand/bench"))
POSTGRES = os.getenv("ERRAND_TEST_POSTGRES")

# Gives the vector of each text, as JSON.
Embed = Callable[[list[str]], list[str]]


def fetch(url: str, body: object = None) -> Any:
    with build_opener(ProxyHandler({})).open(url, json.dumps(body).encode() if body else None) as reply:
        return json.load(reply)


def report(**figures: object) -> None:
    print(json.dumps(figures), flush=True)


@contextmanager
def embedding_server(embed: Embed) -> Iterator[dict[str, str]]:
    """Gives the settings that make Errand use it."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            texts = json.loads(self.rfile.read(int(self.headers["content-length"])))["input"]
            self.wfile.write(f'HTTP/1.0 200 OK\r\n\r\n{{"embeddings": [{",".join(embed(texts))}]}}'.encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield {"OLLAMA_API_BASE_URL": f"http://127.0.0.1:{server.server_port}", "EMBEDDING_MODEL": "ollama/bench"}
        server.shutdown()


class Collection:
    def __init__(self, url: str, pid: int) -> None:
        self.url, self.pid = f"{url}/api/knowledge", pid

    def search(self, query: str, limit: int = 5) -> list[str]:
        found = fetch(f"{self.url}/docs/search?{urlencode({'q': query, 'limit': limit})}")
        return [item["source"] for item in found["items"]]

    def mib(self, field: str) -> float:
        return round(int(Path(f"/proc/{self.pid}/status").read_text().split(f"{field}:")[1].split()[0]) / 1024, 1)


@contextmanager
def indexed(folder: Path, settings: dict[str, str], config: str = "path = 'docs'") -> Iterator[Collection]:
    """Serves `folder`/docs, once nothing is pending."""
    (folder / "errand.toml").write_text(f"[knowledge.docs]\n{config}\n")
    env = {"DATABASE_URL": f"sqlite://{folder}/errand.db", "ERRAND_PORT": "0", "ERRAND_TOOLS": "none"} | settings
    with (folder / "log").open("w") as log:
        process = subprocess.Popen([BINARY, "serve"], cwd=folder, env=env, stderr=log)
    try:
        while not (url := re.search(r"http://127\.0\.0\.1:\d+", (folder / "log").read_text())):
            if process.poll() is not None:
                raise SystemExit((folder / "log").read_text())
            time.sleep(0.05)
        collection = Collection(url[0], process.pid)
        while (status := fetch(collection.url)["items"][0])["pending"]:
            time.sleep(2)
        if status["failed"]:
            raise SystemExit(str(status["failed"]))
        yield collection
    finally:
        process.terminate()
        process.wait()


def real_model() -> Embed:
    model, host = os.getenv("EMBEDDING_MODEL", "all-minilm"), os.getenv("OLLAMA_HOST", "127.0.0.1:11434")
    WORK.mkdir(parents=True, exist_ok=True)
    path = WORK / f"vectors-{model}.jsonl"
    path.touch()
    known: dict[str, str] = dict(json.loads(line) for line in path.read_text().splitlines())

    def embed(texts: list[str]) -> list[str]:
        if new := [text for text in texts if text not in known]:
            reply = fetch(f"http://{host.removeprefix('http://')}/api/embed", {"model": model, "input": new})
            known.update(zip(new, map(json.dumps, reply["embeddings"]), strict=True))
            with path.open("a") as file:
                file.writelines(json.dumps([text, known[text]]) + "\n" for text in new)
        return [known[text] for text in texts]

    return embed


def quality(folder: Path) -> None:
    lines = Path(__file__).with_name("questions.tsv").read_text().splitlines()
    questions = [line.split("\t") for line in lines if not line.startswith("#")]
    sysroot = subprocess.check_output(["rustc", "--print", "sysroot"], text=True).strip()
    (folder / "docs").mkdir()
    for page in Path(sysroot, "share/doc/rust/html/book").glob("*.html"):
        # The other files are redirects, or the whole book once more.
        if re.match(r"ch\d|appendix", page.name) and "<main>" in page.read_text():
            shutil.copy(page, folder / "docs")

    def measure(method: str, search: Callable[[str], list[str]]) -> None:
        missed = [it for it in questions if not any(source.startswith(it[1]) for source in search(it[2])[:5])]
        found = {kind: sum(it[0] == kind for it in questions if it not in missed) for kind in ("same", "other")}
        report(method=method, of=len(questions), found=sum(found.values()), **found, missed=[it[1] for it in missed])

    embed = real_model()
    embed([question for *_, question in questions])
    with indexed(folder, {}) as collection:
        measure("Errand, words", collection.search)
    with embedding_server(embed) as settings, indexed(folder, settings) as collection:
        measure("Errand, words and meaning", collection.search)

    # The two baselines rank the passages that Errand made.
    with closing(sqlite3.connect(folder / "errand.db")) as db:
        select = "SELECT source, heading, text FROM document_passages JOIN documents d ON d.id = document"
        passages = [(source, f"{heading}\n{text}".strip()) for source, heading, text in db.execute(select)]
    report(pages=len({source for source, _ in passages}), passages=len(passages))
    fts = sqlite3.connect(":memory:")
    fts.execute("CREATE VIRTUAL TABLE plain USING fts5 (source UNINDEXED, text, tokenize = porter)")
    fts.executemany("INSERT INTO plain VALUES (?, ?)", passages)
    vectors = [json.loads(vector) for vector in embed([text for _, text in passages])]

    def plain_fts5(question: str) -> list[str]:
        words = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question))
        return [row[0] for row in fts.execute("SELECT source FROM plain(?) ORDER BY rank LIMIT 5", [words])]

    def vectors_alone(question: str) -> list[str]:
        query = json.loads(embed([question])[0])
        return [
            passages[at][0] for at in sorted(range(len(vectors)), key=lambda at: -sum(map(mul, query, vectors[at])))
        ]

    measure("plain FTS5", plain_fts5)
    measure("vectors alone", vectors_alone)


def scale(folder: Path, passages: int) -> None:
    """Passages of 60 words, and questions of five, from 30,000 words whose frequencies follow Zipf's law."""
    rng, words = random.Random(1), [f"w{number}" for number in range(30_000)]
    # The first 50 ranks are left out: they are the words, such as "the", that no query looks for.
    frequencies = list(accumulate(1 / (rank + 50) for rank in range(len(words))))

    def text(length: int) -> str:
        return " ".join(rng.choices(words, cum_weights=frequencies, k=length))

    (folder / "docs").mkdir()
    for number in range(passages // 200):
        (folder / f"docs/{number}.md").write_text("".join(f"# {text(3)}\n\n{text(57)}\n\n" for _ in range(200)))
    vectors = [json.dumps([rng.randint(-99, 99) for _ in range(384)]) for _ in range(5000)]
    queries = {"usual words": [text(5) for _ in range(100)]}
    queries["only the most frequent words"] = [" ".join(rng.sample(words[:20], 5)) for _ in range(30)]

    with embedding_server(lambda texts: [vectors[zlib.crc32(it.encode()) % 5000] for it in texts]) as settings:
        if POSTGRES:
            name = f"bench_{uuid.uuid4().hex}"
            subprocess.run(["psql", f"{POSTGRES}/postgres", "-qc", f"CREATE DATABASE {name}"], check=True)
            settings["DATABASE_URL"] = f"{POSTGRES}/{name}"
        with indexed(folder, settings, config="") as empty:
            empty.search("w1")
            before = empty.mib("VmRSS")
        start = time.perf_counter()
        with indexed(folder, settings) as collection:
            report(passages=passages, indexing_secs=round(time.perf_counter() - start))
            for kind, texts in queries.items():
                times = []
                for query in texts:
                    start = time.perf_counter()
                    assert len(collection.search(query)) == 5
                    times.append((time.perf_counter() - start) * 1e3)
                report(query=kind, median_ms=round(median(times), 1), p95_ms=round(quantiles(times, n=20)[-1], 1))
            report(
                more_mib=round(collection.mib("VmRSS") - before), most_more_mib=round(collection.mib("VmHWM") - before)
            )


with tempfile.TemporaryDirectory() as scratch:
    match sys.argv[1:]:
        case ["quality"]:
            quality(Path(scratch))
        case ["scale", *size]:
            scale(Path(scratch), int(size[0]) if size else 100_000)
        case _:
            raise SystemExit(__doc__)
