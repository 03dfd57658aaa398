"""The built binary and a scripted model, both on loopback."""

import asyncio
import json
import os
import socket
import tempfile
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import aiohttp
from aiohttp import web

KEY = "0123456789abcdef0123456789abcdef"
AUTHORIZED = {"Authorization": f"Bearer {KEY}"}
ANSWER = "One two three."
PATIENCE = 180


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def client(**options):
    timeout = aiohttp.ClientTimeout(total=PATIENCE)
    return aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=timeout, **options)


async def until_ready(url):
    async with asyncio.timeout(PATIENCE), client() as http:
        while True:
            with suppress(aiohttp.ClientError):
                async with http.get(f"{url}/readyz") as reply:
                    if reply.ok:
                        return
            await asyncio.sleep(0.05)


async def events(reply, cursor=None):
    """`cursor` is kept up to date as the headers with which to reconnect."""
    async for line in reply.content:
        if line.startswith(b"id: ") and cursor is not None:
            cursor["Last-Event-ID"] = line[4:].decode().strip()
        if line.startswith(b"data: "):
            yield json.loads(line[6:])


class Model:
    """Says ANSWER. After its first word, "hold" waits for `gate` and "pause N" for N seconds.

    "tool N" first calls the tool `slow`, which is served here too and takes N seconds.
    """

    def __init__(self):
        self.gate = asyncio.Event()
        self.url = f"http://127.0.0.1:{free_port()}"

    async def __aenter__(self):
        app = web.Application(client_max_size=16 << 20)
        app.add_routes([web.post("/v1/chat/completions", self.complete), web.get("/slow", self.slow)])
        self.runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.1)
        await self.runner.setup()
        await web.TCPSite(self.runner, "127.0.0.1", int(self.url.rsplit(":")[-1]), backlog=4096).start()
        return self

    async def __aexit__(self, *_):
        await self.runner.cleanup()

    async def slow(self, request):
        await asyncio.sleep(float(request.query["seconds"]))
        return web.Response(text="done")

    async def complete(self, request):
        order, _, seconds = ((await request.json())["messages"][-1]["content"] or "")[:20].partition(" ")
        reply = web.StreamResponse(headers={"Content-Type": "text/event-stream"})

        async def send(delta, finish=None):
            await reply.write(
                f"data: {json.dumps({'choices': [{'delta': delta, 'finish_reason': finish}]})}\n\n".encode()
            )

        with suppress(ConnectionError):
            await reply.prepare(request)
            if order == "tool":
                function = {"name": "slow", "arguments": json.dumps({"seconds": seconds})}
                await send({"tool_calls": [{"index": 0, "id": "c", "function": function}]}, "tool_calls")
            else:
                await send({"content": ANSWER[:4]})
                await (
                    self.gate.wait() if order == "hold" else asyncio.sleep(float(seconds) if order == "pause" else 0)
                )
                await send({"content": ANSWER[4:]}, "stop")
            await reply.write(b"data: [DONE]\n\n")
        return reply


class Service:
    """`errand serve` in a folder of its own, with only the tools that reach nothing."""

    def __init__(self, model, config="", wrapper=(), **settings):
        self.folder = tempfile.TemporaryDirectory()
        Path(self.folder.name, "errand.toml").write_text(config)
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [*wrapper, os.environ["ERRAND_BIN"], "serve", "--port", str(self.port)]
        self.settings = {
            "PATH": os.environ["PATH"],
            "RUST_LOG": "error",
            "ERRAND_TOOLS": "calculator,clock",
            "LLM_IDLE_TIMEOUT_SECS": str(PATIENCE),
            "LLM_FIRST_TOKEN_TIMEOUT_SECS": str(PATIENCE),
            "OPENAI_API_BASE_URL": f"{model.url}/v1",
            "OPENAI_API_KEY": "none",
            "OPENAI_MODEL": "scripted",
        } | {name: str(value) for name, value in settings.items()}

    async def __aenter__(self):
        self.process = await asyncio.create_subprocess_exec(*self.command, cwd=self.folder.name, env=self.settings)
        await until_ready(self.url)
        return self

    async def __aexit__(self, *_):
        with suppress(ProcessLookupError):
            self.process.kill()
        await self.process.wait()
        self.folder.cleanup()

    async def restart(self):
        self.process.terminate()
        assert await self.process.wait() == 0
        await self.__aenter__()

    def peak_mib(self):
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


@asynccontextmanager
async def serving(**options):
    async with Model() as model, Service(model, **options) as service, client(base_url=service.url) as http:
        yield model, service, http
