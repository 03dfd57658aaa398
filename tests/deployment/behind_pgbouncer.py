"""Two replicas behind a real PgBouncer, which has its default settings but for the pool mode."""

import asyncio
import os
import re
import subprocess
import tempfile
from contextlib import asynccontextmanager
from pathlib import Path

from harness import ANSWER, Model, Service, client, free_port
from postgres import SERVER, Database, run

PGBOUNCER = os.environ.get("PGBOUNCER", "pgbouncer")
VERSION = tuple(map(int, re.findall(r"\d+", subprocess.check_output([PGBOUNCER, "--version"], text=True))[:2]))
# Before 1.21 PgBouncer has no such setting, and never keeps prepared statements.
HAS_PREPARED_STATEMENTS = VERSION >= (1, 21)


@asynccontextmanager
async def pgbouncer(*settings):
    """Gives a new database, and the port that leads to it."""
    database, port = await Database.create(), free_port()
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        Path(folder, "users").write_text(f'"{SERVER.username}" ""\n')
        lines = ["[databases]", f"* = host=127.0.0.1 port={SERVER.port}", "[pgbouncer]", "listen_addr = 127.0.0.1"]
        lines += [f"listen_port = {port}", "unix_socket_dir =", "auth_type = trust", f"auth_file = {folder}/users"]
        Path(folder, "pgbouncer.ini").write_text("\n".join([*lines, *settings, ""]))
        # PgBouncer refuses to run as root.
        user = ["--user", "nobody"] if os.getuid() == 0 else []
        process = await asyncio.create_subprocess_exec(PGBOUNCER, "--quiet", *user, f"{folder}/pgbouncer.ini")
        try:
            while (await run("pg_isready", "--dbname", database.url(port)))[0] != 0:
                assert process.returncode is None, "PgBouncer did not start"
                await asyncio.sleep(0.05)
            yield database, port
        finally:
            process.kill()
            await process.wait()


async def works(*settings):
    async with pgbouncer(*settings) as (database, port), Model() as model, client(raise_for_status=True) as http:
        replicas = [Service(model, DATABASE_URL=database.url(port), ERRAND_LEASE_SECS=5) for _ in range(2)]

        async def converse(number):
            for replica in replicas:
                request = {"user_input": "Hi", "conversation_id": str(number)}
                async with http.post(f"{replica.url}/api/agent/call_agent", json=request) as reply:
                    assert (await reply.json())["answer"] == ANSWER
            async with http.get(f"{replicas[0].url}/api/conversations/{number}/messages") as reply:
                assert len((await reply.json())["items"]) == 4

        try:
            # Both find an empty database, and one of them migrates it.
            await asyncio.gather(*(replica.__aenter__() for replica in replicas))
            await asyncio.gather(*map(converse, range(60)))
            await database.slow_down_erasing(2)
            await http.delete(f"{replicas[0].url}/api/conversations/0")
            await replicas[1].restart()
            await converse(60)
            # Other clients of the pooler meet neither Errand's settings nor its lock.
            assert await database.query("SHOW enable_seqscan", port) == "on"
            await database.until("count(*) = 0 FROM pg_locks WHERE locktype = 'advisory'")
        finally:
            await asyncio.gather(*(replica.__aexit__() for replica in replicas))
    print(f"PgBouncer {VERSION} works with {settings or 'its defaults'}.")


async def is_refused(*settings):
    async with pgbouncer(*settings) as (database, port):
        # The second attempt finds what the first left on the server connections.
        for _ in range(2):
            service = Service(Model(), DATABASE_URL=database.url(port))
            with service.folder as folder:
                code, output = await run(*service.command, cwd=folder, env=service.settings)
            assert code == 1 and "transaction mode" in output and "PgBouncer 1.21" in output, output
        assert await database.query("SELECT count(*) FROM pg_tables WHERE schemaname = 'public'") == "0"
    print(f"PgBouncer {VERSION} is refused with {settings}.")


async def main():
    transaction_mode = ["pool_mode = transaction"]
    await works()
    if HAS_PREPARED_STATEMENTS:
        await works(*transaction_mode, "max_prepared_statements = 200", "default_pool_size = 5")
        transaction_mode.append("max_prepared_statements = 0")
    await is_refused(*transaction_mode)
    await is_refused(*transaction_mode, "server_round_robin = 1")


asyncio.run(main())
