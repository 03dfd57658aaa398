#!/usr/bin/env python3
"""measure.py PEER CASE...: prints one JSON line for each measurement."""

import os
import sqlite3
import subprocess
import sys
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from urllib.parse import quote

import lab
from lab import Server, chat, drive

PEER = sys.argv[1]
WARM_UP_SECONDS = 12 if PEER == "mastra" else 2  # V8 needs time to compile hot code
STORED_ANSWERS = {
    "agno": "SELECT count(*) FROM agno_runs WHERE status = 'COMPLETED'",
    "langgraph": "SELECT count(DISTINCT thread_id) FROM checkpoints WHERE instr(checkpoint, CAST('OMEGA' AS BLOB))",
    "mastra": "SELECT count(*) FROM mastra_messages WHERE instr(content, 'OMEGA')",
    "pydantic": "SELECT count(*) FROM turns WHERE instr(body, CAST('OMEGA' AS BLOB))",
    "rig": "SELECT count(*) FROM messages WHERE instr(body, 'OMEGA')",
}


def query(server: Server, sql: str) -> int:
    with closing(sqlite3.connect(server.folder / "chat.db")) as db:
        return int(db.execute(sql).fetchone()[0])


def stored_answers(server: Server) -> int:
    if PEER != "errand":
        return query(server, STORED_ANSWERS[PEER])
    count, cursor = 0, ""
    while cursor is not None:
        page = lab.call_json(server.port, f"/api/runs?status=completed&limit=500&cursor={quote(cursor)}")
        count, cursor = count + sum("OMEGA" in run["answer"] for run in page["items"]), page["next_cursor"]
    return count


def tool_runs(server: Server, prefix: str = "") -> None:
    for stream in (False, True):
        request = chat(PEER, stream=stream)
        drive(server, request, count=1)  # lets a peer create its tables
        drive(server, request, at_once=4, count=2000, seconds=WARM_UP_SECONDS)
        for at_once in (1, 64):
            case = f"{prefix}{'stream' if stream else 'json'}-{at_once}"
            lab.report(PEER, case, drive(server, request, at_once=at_once, seconds=4))


def fast() -> None:
    """Start-up, idle memory, then tool runs against a model that takes no time."""
    with lab.upstream(), lab.server(PEER) as server:
        time.sleep(1)
        lab.report(PEER, "idle", {"startup_ms": server.startup_ms, "rss_mib": server.rss_mib()})
        tool_runs(server)


def streams(count: int, token_ms: int, ramp: float) -> None:
    with lab.upstream(first_token_ms=300, token_ms=token_ms), lab.server(PEER) as server:
        drive(server, chat(PEER, f"{lab.ASK} tokens-2", stream=True), count=1)
        idle_mib = server.rss_mib()
        result = drive(server, chat(PEER, stream=True), at_once=count, count=count, ramp=ramp)
        time.sleep(1)
        result["stored"] = stored_answers(server) - 1  # less the warm-up run
        result["kib_per_stream"] = (result["peak_rss_mib"] - idle_mib) * 1024 / count
        result["p99_over_floor"] = result["p99_ms"] / (2 * 300 + 199 * token_ms)
        lab.report(PEER, f"paced-{count}", result)


def paced() -> None:
    """1,000 streams that start at the same moment, at a real model's pace."""
    streams(1000, token_ms=20, ramp=0)


def crowd() -> None:
    """5,000 streams, at half the tokens a second of the 1,000, which leaves both cores some room."""
    streams(5000, token_ms=200, ramp=2)


def history() -> None:
    """One long conversation. The figures are means of ten turns, so they include their share of any summary."""
    size = "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
    with lab.upstream(), lab.server(PEER) as server:
        drive(server, chat(PEER), count=2000, seconds=WARM_UP_SECONDS)
        empty, done, request = query(server, size), 0, chat(PEER, conversation="long")
        for turn in (30, 200, 2000) if PEER == "errand" else (30, 200):
            drive(server, request, count=turn - 5 - done)
            result, done = drive(server, request, count=10), turn + 5
            lab.report(PEER, f"turn-{turn}", result | {"db_mib": (query(server, size) - empty) / 2**20})


def plans() -> None:
    """Wall time of six dependent calls in both modes, and of four independent 0.8 s calls."""
    with lab.upstream(first_token_ms=500), lab.server(PEER) as server:
        for mode in ("plan", "react"):
            lab.report(PEER, f"chain-{mode}", drive(server, chat(PEER, "chain-6", mode=mode), count=2))
    with lab.upstream(), lab.server(PEER, config=lab.WORK_TOOL) as server:
        lab.report(PEER, "fan-4", drive(server, chat(PEER, "fan-4"), count=2))


def postgres() -> None:
    """Run under scripts/with-postgres. Postgres and a second replica share the two cores with everything else."""
    admin, name = os.environ["ERRAND_TEST_POSTGRES"], f"bench_{uuid.uuid4().hex}"
    subprocess.run(["psql", "-q", f"{admin}/postgres", "-c", f"CREATE DATABASE {name}"], check=True)
    url = f"{admin}/{name}?sslmode=disable"
    with lab.upstream(), lab.server(PEER, DATABASE_URL=url) as first:
        tool_runs(first, "postgres-")
        with lab.server(PEER, port=lab.PORT + 1, core=lab.CLIENT_CORE, DATABASE_URL=url) as second:
            with ThreadPoolExecutor() as pool:
                halves = list(pool.map(lambda it: drive(it, chat(PEER), at_once=32, seconds=4), (first, second)))
            totals = {key: sum(half[key] for half in halves) for key in ("ok", "failed", "req_per_s")}
            lab.report(PEER, "postgres-two-replicas", totals)


CASES = {case.__name__: case for case in (fast, paced, crowd, history, plans, postgres)}
for case_name in sys.argv[2:]:
    CASES[case_name]()
