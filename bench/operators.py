#!/usr/bin/env python3
"""operators.py lists [RUNS] | recording: what the admin routes and the recording of model calls cost, as Markdown.

Needs $ERRAND_BIN and `bench/setup`. Under scripts/with-postgres, `lists` measures Postgres.
"""

import os
import sqlite3
import subprocess
import sys
import time
from contextlib import closing
from statistics import median

import lab
from lab import Server, chat, drive

POSTGRES = os.getenv("ERRAND_TEST_POSTGRES")
OWNERS, AGENTS, DAYS = 10_000, 5, 100
DAY_MS = 86_400_000
FIRST_DAY = int(time.time() * 1000) // DAY_MS - DAYS


def history(runs: int) -> str:
    """SQL that copies the one stored run, so that each owner has runs on every day. One in 20 has failed."""
    at = f"(CAST({FIRST_DAY * DAY_MS} AS BIGINT) + CAST(n AS BIGINT) * {DAYS * DAY_MS // runs})"
    if POSTGRES:
        run_id = f"CAST(lpad(to_hex({at}), 12, '0') || '70008000000000000000' AS UUID)"
    else:
        # SQLite before 3.41 has no unhex, so `fill` supplies this function.
        run_id = f"run_id({at})"
    user = f"'u' || (n % {OWNERS})"
    return f"""
        CREATE TEMP TABLE log AS SELECT seq, event_format, body FROM events;
        CREATE TEMP TABLE copies AS
        WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n + 1 < {runs})
        SELECT n, {run_id} AS id, {at} AS at, {user} AS who, 'agent' || (n % 7 % {AGENTS}) AS agent,
            '{{"key":{{"name":"shop","user":"' || {user} || '"}}}}' AS owner
        FROM numbers;
        INSERT INTO conversations (id, owner, name, title, created_at, updated_at, messages, turns)
        {"OVERRIDING SYSTEM VALUE" if POSTGRES else ""}
        SELECT n + 2, owner, 'c' || n, 'Hello', at, at, 0, 1 FROM copies WHERE n < {OWNERS * 10};
        INSERT INTO runs (id, conversation, turn, owner, agent, status, epoch)
        SELECT id, n % {OWNERS * 10} + 2, n, owner, agent,
            CASE WHEN n % 10007 = 5 THEN 'awaiting_approval' WHEN n % 20 = 7 THEN 'failed' ELSE 'completed' END, 2
        FROM copies;
        INSERT INTO events (run, seq, event_format, body) SELECT id, seq, event_format, body FROM copies CROSS JOIN log;
        INSERT INTO ledger
        SELECT dimension, name, day, 0, 0, count(*), 2 * count(*), 900 * count(*), 40 * count(*), 0, 5000 * count(*)
        FROM (
            SELECT 'owner' AS dimension, 'key:shop:' || who AS name, at / {DAY_MS} AS day FROM copies
            UNION ALL SELECT 'agent', agent, at / {DAY_MS} FROM copies
            UNION ALL SELECT 'model', 'openai/model' || (n % 3), at / {DAY_MS} FROM copies
        ) entries GROUP BY dimension, name, day;
    """


def fill(server: Server, runs: int) -> None:
    if POSTGRES:
        script = f"SET session_replication_role = replica; SET work_mem = '256MB'; {history(runs)} ANALYZE;"
        subprocess.run(["psql", "-q", "-v", "ON_ERROR_STOP=1", f"{POSTGRES}/postgres", "-c", script], check=True)
        return
    with closing(sqlite3.connect(server.folder / "chat.db", timeout=60)) as db:
        db.create_function("run_id", 1, lambda at: at.to_bytes(6, "big") + bytes.fromhex("70008000000000000000"))
        db.executescript(f"PRAGMA synchronous = OFF; PRAGMA cache_size = -500000; {history(runs)}")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")


def lists(runs: int) -> None:
    middle, last = (time.strftime("%F", time.gmtime((FIRST_DAY + day) * 86_400)) for day in (DAYS // 2, DAYS - 1))
    owner = "owner=key:shop:u7"
    filters = [owner, "agent=agent3", "agent=nobody", "status=failed", "status=awaiting_approval", f"until={middle}"]
    filters += ["status=failed&agent=nobody", f"{owner}&agent=agent3&status=failed&since={middle}"]
    paths = ["runs", *(f"runs?{it}" for it in filters), "owners"]
    paths += [f"usage?group_by={it}" for it in ("owner", f"owner&since={last}", "agent", "model", "day")]
    settings = {"DATABASE_URL": f"{POSTGRES}/postgres"} if POSTGRES else {}
    with lab.server("errand", port=lab.PORT, core=lab.SERVER_CORE, config="", **settings) as server:
        lab.call_json(server.port, "/api/llm/ask", {"user_input": "tokens-20"})
        fill(server, runs)
        print(f"| `GET /api/admin/…`, {runs:,} runs | Items | Median ms | Slowest of 9 |\n|---|---|---|---|")
        for path in paths:
            times = []
            for _ in range(9):
                start = time.monotonic()
                items = lab.call_json(server.port, f"/api/admin/{path}")["items"]
                times.append((time.monotonic() - start) * 1e3)
            print(f"| `{path}` | {len(items)} | {median(times):.1f} | {max(times):.1f} |", flush=True)


def cpu_ms(switch: str, at_once: int) -> float:
    with lab.server("errand", ERRAND_RECORD_MODEL_CALLS=switch) as server:
        drive(server, chat("errand", stream=True), at_once=at_once, count=100)
        result = drive(server, chat("errand", stream=True), at_once=at_once, seconds=4)
    if result["failed"]:
        raise SystemExit(str(result["errors"]))
    return float(result["cpu_ms_per_req"])


def recording() -> None:
    print("| Runs at once | CPU ms a run, not recording | Recording | Added |\n|---|---|---|---|")
    for at_once in (1, 64):
        pairs = [(cpu_ms("off", at_once), cpu_ms("on", at_once)) for _ in range(3)]
        off, on = (median(figures) for figures in zip(*pairs, strict=True))
        print(f"| {at_once} | {off:.2f} | {on:.2f} | {on / off - 1:.0%} |", flush=True)


with lab.upstream():
    match sys.argv[1:]:
        case ["lists", *size]:
            lists(int(size[0]) if size else 1_000_000)
        case ["recording"]:
            recording()
        case _:
            raise SystemExit(__doc__)
