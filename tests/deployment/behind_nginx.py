"""Two replicas on Postgres behind the shipped nginx configuration, under a path prefix."""

import asyncio
import os
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from harness import ANSWER, AUTHORIZED, KEY, PATIENCE, Model, Service, client, events, free_port, until_ready

SHIPPED = Path(__file__).parents[2] / "deploy/nginx"
PREFIX = "/errand"


@asynccontextmanager
async def nginx(replicas, log):
    """Gives its URL, and that of a second proxy in front of it, which buffers and bears 20 s of silence."""
    inner, outer = free_port(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        site = (SHIPPED / "errand.conf").read_text().replace("listen 8080", f"listen 127.0.0.1:{inner}")
        Path(folder, "errand.conf").write_text(site)
        main = (SHIPPED / "nginx.conf").read_text().replace("worker_rlimit_nofile", "# ").replace("32768", "1000")
        for number, replica in enumerate(replicas, 1):
            main = main.replace(f"errand-{number}:8000 resolve", f"127.0.0.1:{replica.port}")
        temporary = "".join(
            f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        front = f"""server {{ listen 127.0.0.1:{outer}; access_log off;
            location / {{ proxy_pass http://127.0.0.1:{inner}; proxy_read_timeout 20s; }} }}"""
        Path(folder, "nginx.conf").write_text(main.replace("resolver 127", f"{temporary} {front} # "))
        command = ["nginx", "-p", folder, "-c", "nginx.conf", "-e", "stderr", "-g", "daemon off; pid nginx.pid;"]
        process = await asyncio.create_subprocess_exec(*command, stdout=log, stderr=log)
        try:
            await until_ready(f"http://127.0.0.1:{outer}")
            yield f"http://127.0.0.1:{inner}", f"http://127.0.0.1:{outer}"
        finally:
            process.terminate()
            await process.wait()


async def tokens_arrive_unbuffered(http, model, origin):
    """The model says no more until its first word has come through."""
    model.gate.clear()
    async with http.get(
        f"{origin}{PREFIX}/api/agent/stream_agent", params={"user_input": "hold confidential"}
    ) as reply:
        async for event in events(reply):
            if event["type"] == "token":
                model.gate.set()
    assert event["run"]["answer"] == ANSWER, event
    async with client() as browser, browser.get(origin + event["run"]["events_url"]) as reply:
        assert [event async for event in events(reply)][-1]["type"] == "run_finished"


async def a_silent_step_keeps_its_stream(http, origin):
    async with http.post(f"{origin}{PREFIX}/api/agent/stream_agent", json={"user_input": "tool 35"}) as reply:
        run = [event async for event in events(reply)][-1]["run"]
    assert (run["answer"], run["tool_calls"][0]["output"]) == (ANSWER, "done"), run


async def converse(http, api, number, restarting):
    """One user who waits, or streams and reconnects, and never repeats a message. Gives the number of turns."""
    turns = 0
    while not restarting.done():
        # Some runs outlast the grace period, and are handed over.
        fields = {"user_input": f"pause {3 if number % 4 < 2 else 0.2}", "conversation_id": f"c{number}"}
        if number % 2:
            async with http.post(f"{api}/agent/call_agent", json=fields) as reply:
                assert reply.ok and (await reply.json())["answer"] == ANSWER, await reply.text()
        else:
            assert await streamed_answer(http, api, fields) == ANSWER
        turns += 1
    async with http.get(f"{api}/conversations/c{number}/messages?limit=500") as reply:
        assert [message["role"] for message in (await reply.json())["items"]] == ["user", "assistant"] * turns
    return turns


async def streamed_answer(http, api, fields):
    text, cursor = "", {}
    while True:
        async with http.post(f"{api}/agent/stream_agent", json=fields, headers=cursor) as reply:
            assert reply.status == 200, await reply.text()
            async for event in events(reply, cursor):
                text = "" if event["type"] == "answer_reset" else text + event.get("text", "")
                if event["type"] == "run_finished":
                    return text


async def a_rolling_restart_loses_no_run(http, origin, replicas):
    async def restart_in_turn():
        for replica in replicas * 2:
            await asyncio.sleep(4)
            await replica.restart()

    restarting = asyncio.create_task(restart_in_turn())
    turns = await asyncio.gather(*(converse(http, f"{origin}{PREFIX}/api", user, restarting) for user in range(32)))
    await restarting
    print(f"{sum(turns)} runs through four restarts, each answered once")


async def main():
    settings = {
        "DATABASE_URL": f"{os.environ['ERRAND_TEST_POSTGRES']}/postgres",
        "ERRAND_API_KEYS": f"test:{KEY}",
        "ERRAND_BASE_PATH": PREFIX,
        "ERRAND_RATE_LIMIT": 0,
        "ERRAND_SHUTDOWN_SECS": 1,
    }
    with tempfile.NamedTemporaryFile("a+") as log:
        async with asyncio.timeout(2 * PATIENCE), Model() as model, client(headers=AUTHORIZED) as http:
            tool = f"""[tools.slow]\ndescription = "Waits."\nmethod = "GET"\nurl = "{model.url}/slow"
                parameters = {{ type = "object", properties = {{ seconds = {{ type = "string" }} }} }}"""
            async with (
                Service(model, tool, **settings) as first,
                Service(model, tool, **settings) as second,
                nginx([first, second], log) as (inner, outer),
            ):
                for origin in (inner, outer):
                    await tokens_arrive_unbuffered(http, model, origin)
                await a_rolling_restart_loses_no_run(http, inner, [first, second])
                await a_silent_step_keeps_its_stream(http, outer)
        logged = Path(log.name).read_text()
    assert "/stream_agent" in logged and not any(secret in logged for secret in ("confidential", "token=", KEY))
    print("Streams pass two proxies unbuffered and outlast a silent step; nginx logged no prompt or token")


asyncio.run(main())
