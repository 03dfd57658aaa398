#!/usr/bin/env python3
"""report.py FILE...: the targets, then every case as "median (least-most)" over the repeats, in Markdown."""

import fileinput
import json
from collections import defaultdict
from collections.abc import Callable
from statistics import StatisticsError, median
from typing import Any

COLUMNS = [
    "ok",
    "failed",
    "stored",
    "req_per_s",
    "cpu_ms_per_req",
    "p50_ms",
    "p99_ms",
    "ttft_p50_ms",
    "peak_rss_mib",
    "kib_per_stream",
    "startup_ms",
    "rss_mib",
    "upstream_prompt_bytes",
    "db_mib",
    "other_load_pct",
]
PYTHON = ("langgraph", "agno", "pydantic")
CPU = "cpu_ms_per_req"

cases: dict[str, dict[str, list[dict[str, Any]]]] = defaultdict(lambda: defaultdict(list))
with fileinput.input() as lines:
    for row in map(json.loads, lines):
        cases[row["case"]][row["peer"]].append(row)


def figure(case: str, column: str, peer: str = "errand") -> float:
    return float(median(row[column] for row in cases[case].get(peer, [])))


def against(case: str, column: str, *peers: str) -> float:
    """Errand's figure over the best of those peers that were measured."""
    return figure(case, column) / min(figure(case, column, peer) for peer in peers if peer in cases[case])


TARGETS: list[tuple[str, float, Callable[[], float]]] = [
    ("Streamed run: CPU over Rig's", 1 / 6, lambda: against("stream-64", CPU, "rig")),
    ("Streamed run: CPU over the best other peer's", 1 / 40, lambda: against("stream-64", CPU, *PYTHON, "mastra")),
    ("JSON run: CPU over Rig's", 1, lambda: against("json-64", CPU, "rig")),
    ("JSON run: CPU over the best other peer's", 1 / 15, lambda: against("json-64", CPU, *PYTHON, "mastra")),
    ("1,000 streams: not stored", 0, lambda: 1000 - figure("paced-1000", "stored")),
    ("1,000 streams: p99 over the floor", 1.1, lambda: figure("paced-1000", "p99_over_floor")),
    ("1,000 streams: peak memory over Rig's", 1 / 2, lambda: against("paced-1000", "peak_rss_mib", "rig")),
    ("5,000 streams: not stored", 0, lambda: 5000 - figure("paced-5000", "stored")),
    ("5,000 streams: KiB each", 60, lambda: figure("paced-5000", "kib_per_stream")),
    ("First token, alone: time over Rig's", 3, lambda: against("stream-1", "ttft_p50_ms", "rig")),
    ("Turn 200: CPU over Rig's", 1 / 5, lambda: against("turn-200", CPU, "rig")),
    ("Turn 200: prompt bytes over Rig's", 1 / 10, lambda: against("turn-200", "upstream_prompt_bytes", "rig")),
    ("Turn 2,000: CPU over turn 30's", 1.5, lambda: figure("turn-2000", CPU) / figure("turn-30", CPU)),
    ("Idle memory over the best Python peer's", 1 / 5, lambda: against("idle", "rss_mib", *PYTHON)),
    ("Start-up over the best Python peer's", 1 / 10, lambda: against("idle", "startup_ms", *PYTHON)),
    ("Postgres: own CPU over SQLite's", 2, lambda: figure("postgres-json-64", CPU) / figure("json-64", CPU)),
    (
        "Six dependent calls: plan over react",
        1 / 3,
        lambda: figure("chain-plan", "p50_ms") / figure("chain-react", "p50_ms"),
    ),
]


def show(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cell(values: list[float]) -> str:
    if not values:
        return "-"
    spread = f" ({show(min(values))}-{show(max(values))})" if min(values) != max(values) else ""
    return show(median(values)) + spread


def targets() -> None:
    print("\n| Target | At most | Measured | |\n|---|---|---|---|")
    for name, most, measure in TARGETS:
        try:
            value = measure()
            print(f"| {name} | {show(most)} | {show(value)} | {'met' if value <= most else 'missed'} |")
        except (StatisticsError, ValueError):
            print(f"| {name} | {show(most)} | - | not measured |")


def details() -> None:
    for case, peers in cases.items():
        columns = [it for it in COLUMNS if any(row.get(it) is not None for rows in peers.values() for row in rows)]
        if columns:
            print(f"\n### {case}\n\n| peer | {' | '.join(columns)} |\n{'|---' * (len(columns) + 1)}|")
        for peer, rows in peers.items():
            cells = (cell([row[it] for row in rows if row.get(it) is not None]) for it in columns)
            print(f"| {peer} | {' | '.join(cells)} |")


targets()
details()
