#!/usr/bin/env python3
"""files.py [MIB]: what uploading, downloading and erasing a large file costs the process and other runs, as Markdown.

Needs $ERRAND_BIN, curl and `bench/setup`. Under scripts/with-postgres it measures Postgres.
"""

import filecmp
import http.client
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import lab
from lab import Server

MIB = int(sys.argv[1]) if len(sys.argv) > 1 else 50
REPEATS = 5


def first_token_ms(server: Server) -> float:
    """Of a run that calls one tool, so that it waits for three commits first."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=120)
    start = time.monotonic()
    connection.request("POST", "/api/agent/stream_agent", json.dumps({"user_input": lab.ASK}))
    reply = connection.getresponse()
    next(line for line in reply if line.startswith(b"event: token"))
    elapsed = time.monotonic() - start
    reply.read()
    connection.close()
    return elapsed * 1e3


def peak_mib(server: Server) -> float:
    return int(Path(f"/proc/{server.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


def beside_runs(server: Server, path: str, *options: str) -> tuple[float, list[float]]:
    """Makes one request with curl, and one run after another meanwhile. Gives its seconds and their first tokens."""
    url = f"http://127.0.0.1:{server.port}{path}"
    command = ["curl", "--silent", "--fail", "--noproxy", "*", "--write-out", "%{time_total}", *options, url]
    with subprocess.Popen(command, cwd=server.folder, stdout=subprocess.PIPE) as curl:
        waits = [first_token_ms(server)]
        while curl.poll() is None:
            waits.append(first_token_ms(server))
        seconds = float(curl.communicate()[0])
    if curl.returncode != 0:
        raise SystemExit(f"{command} failed")
    return seconds, waits


def row(what: str, seconds: str, waits: list[float], added_mib: float) -> None:
    print(f"| {what} | {seconds} | {len(waits)} | {median(waits):.1f} | {max(waits):.1f} | {added_mib:.1f} |")


def measure(server: Server) -> None:
    (server.folder / "sent").write_bytes(os.urandom(MIB << 20))
    alone = [first_token_ms(server) for _ in range(300)][100:]
    resting = server.rss_mib()
    row("Nothing else", "", alone, peak_mib(server) - resting)

    results: dict[str, list[tuple[float, list[float], float]]] = {"Upload": [], "Download": [], "Erase": []}
    for _ in range(REPEATS):
        uploaded = beside_runs(server, "/api/files", "--form", "file=@sent", "--output", "reply")
        results["Upload"].append((*uploaded, peak_mib(server)))
        path = f"/api/files/{json.loads((server.folder / 'reply').read_text())['file_id']}"
        results["Download"].append((*beside_runs(server, path, "--output", "received"), peak_mib(server)))
        results["Erase"].append((*beside_runs(server, path, "--request", "DELETE"), peak_mib(server)))
        if not filecmp.cmp(server.folder / "sent", server.folder / "received", shallow=False):
            raise SystemExit("the download differs from the upload")
    for what, repeats in results.items():
        seconds, waits, peaks = zip(*repeats, strict=True)
        all_waits = [wait for some in waits for wait in some]
        row(f"{what} of {MIB} MiB", f"{median(seconds):.2f}", all_waits, max(peaks) - resting)


print("| Meanwhile | Seconds | Runs | First token, median ms | Slowest, ms | Peak memory added so far, MiB |")
print("|---|---|---|---|---|---|")
database = {"DATABASE_URL": f"{url}/postgres"} if (url := os.getenv("ERRAND_TEST_POSTGRES")) else {}
with lab.upstream(), lab.server("errand", port=lab.PORT, core=lab.SERVER_CORE, **database) as errand:
    measure(errand)
