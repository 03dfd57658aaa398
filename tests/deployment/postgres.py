"""Databases on the server that scripts/with-postgres has started."""

import asyncio
import os
import secrets
from subprocess import PIPE, STDOUT
from urllib.parse import urlsplit

from harness import PATIENCE

SERVER = urlsplit(os.environ["ERRAND_TEST_POSTGRES"])


async def run(*command, **options):
    """Gives a command's exit code and all of its output."""
    process = await asyncio.create_subprocess_exec(*command, stdout=PIPE, stderr=STDOUT, **options)
    output, _ = await asyncio.wait_for(process.communicate(), PATIENCE)
    return process.returncode, output.decode().strip()


class Database:
    def __init__(self, name):
        self.name = name

    @classmethod
    async def create(cls):
        name = f"test_{secrets.token_hex(8)}"
        await cls("postgres").query(f"CREATE DATABASE {name}")
        return cls(name)

    def url(self, port=SERVER.port):
        return f"postgres://{SERVER.username}@127.0.0.1:{port}/{self.name}?sslmode=disable"

    async def query(self, statements, port=SERVER.port):
        code, output = await run("psql", "--no-psqlrc", "-qtA", "-c", statements, self.url(port))
        assert code == 0, output
        return output

    async def until(self, condition):
        async with asyncio.timeout(PATIENCE):
            while await self.query(f"SELECT {condition}") != "t":
                await asyncio.sleep(0.1)

    async def slow_down_erasing(self, seconds):
        await self.query(f"""
            CREATE FUNCTION slow() RETURNS trigger LANGUAGE plpgsql AS
                $$ BEGIN PERFORM pg_sleep({seconds}); RETURN old; END $$;
            CREATE TRIGGER slow BEFORE DELETE ON conversations FOR EACH ROW EXECUTE FUNCTION slow()""")
