"""Each limit on memory, at and far over what it admits, in a process that cannot have more than 1.5 GiB."""

import asyncio
import json
import resource
from collections import Counter

from harness import events, serving

MIB = 1 << 20
CAPPED = ["prlimit", f"--data={1536 * MIB}", "--nofile=1024:"]


async def open_stream(http):
    """Gives the reply and, once the first token has come, the run's id."""
    reply = await http.post("/api/agent/stream_agent", json={"user_input": "hold"})
    run = None
    if reply.ok:
        async for event in events(reply):
            run = run or event["run_id"]
            if event["type"] == "token":
                break
    else:
        assert (await reply.json())["code"] == "overloaded" and reply.headers["Retry-After"]
    return reply, run


async def in_waves(waves, size, act):
    return [outcome for _ in range(waves) for outcome in await asyncio.gather(*(act() for _ in range(size)))]


async def the_defaults_admit_5000_streams():
    async with serving(wrapper=CAPPED) as (_, service, http):
        before = service.peak_mib()
        opened = await in_waves(20, 250, lambda: open_stream(http))
        assert Counter(reply.status for reply, _ in opened) == {200: 5000}
        print(f"5000 streams: {(service.peak_mib() - before) * 1024 / 5000:.0f} KiB each")


async def ten_times_the_streams():
    async with serving(wrapper=CAPPED, ERRAND_MAX_RUNS=1000, ERRAND_MAX_STREAMS=300) as (_, service, http):
        opened = await in_waves(1, 3000, lambda: open_stream(http))
        assert Counter(reply.status for reply, _ in opened) == {200: 300, 503: 2700}
        async with http.post(f"/api/runs/{next(run for _, run in opened if run)}/cancel") as reply:
            assert (await reply.json())["status"] == "cancelled"
        bounded("3000 streams for 300 places", service, 256)


async def ten_times_the_long_messages():
    async with serving(wrapper=CAPPED, OPENAI_CONTEXT_TOKENS=1_000_000) as (_, service, http):

        async def start(body):
            async with http.post("/api/runs", data=body) as reply:
                return reply.status

        long = json.dumps({"user_input": "hold ".ljust(MIB, "x")})
        statuses = Counter(await in_waves(65, 20, lambda: start(long)))
        assert statuses == {202: 129, 503: 1171}, statuses
        assert await start(json.dumps({"user_input": "Hi"})) == 202
        bounded("1300 messages of 1 MiB", service, 1024)


async def ten_times_the_bodies():
    async with serving(wrapper=CAPPED) as (_, service, http):

        async def send_all_but_the_end():
            _, writer = await asyncio.open_connection("127.0.0.1", service.port)
            writer.write(f"POST /api/runs HTTP/1.1\r\nHost: localhost\r\nContent-Length: {4 * MIB}\r\n\r\n".encode())
            writer.write(bytes(4 * MIB - 1))
            await asyncio.gather(writer.drain(), return_exceptions=True)
            return writer

        senders = await in_waves(1, 160, send_all_but_the_end)
        async with http.post("/api/agent/call_agent", json={"user_input": "Hi"}) as reply:
            assert reply.ok
        bounded(f"{len(senders)} unfinished bodies of 4 MiB", service, 256)
        for sender in senders:
            sender.transport.abort()


def bounded(what, service, mib):
    print(f"{what}: at most {service.peak_mib():.0f} MiB")
    assert service.peak_mib() < mib


_, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
for check in (
    ten_times_the_bodies,
    ten_times_the_streams,
    the_defaults_admit_5000_streams,
    ten_times_the_long_messages,
):
    asyncio.run(check())
