"""Connections to Postgres that go silent, as after a failover or when a firewall forgets them."""

import asyncio
from contextlib import asynccontextmanager, suppress

from harness import ANSWER, PATIENCE, Model, Service, client, serving
from postgres import SERVER, Database

LEASE_SECS = 5
PING = b"S\0\0\0\4"
# Records each renewal, and whether the lease had lapsed before it.
RENEWALS = """
CREATE TABLE renewals (is_late boolean);
CREATE FUNCTION renewed() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
    INSERT INTO renewals VALUES (old.expires_at < extract(epoch FROM clock_timestamp()) * 1000);
    RETURN new;
END $$;
CREATE TRIGGER renewed BEFORE UPDATE ON workers FOR EACH ROW EXECUTE FUNCTION renewed()"""
REFUSE_ONE_RENEWAL = """
CREATE SEQUENCE attempts;
CREATE FUNCTION refuse() RETURNS trigger LANGUAGE plpgsql AS
    $$ BEGIN IF nextval('attempts') = 1 THEN RAISE disk_full; END IF; RETURN new; END $$;
CREATE TRIGGER refuse BEFORE UPDATE ON workers FOR EACH ROW EXECUTE FUNCTION refuse()"""


class Relay:
    """Passes bytes on to Postgres. A silenced connection passes nothing more, not even its end."""

    def __init__(self):
        self.connections, self.silent, self.cue = set(), set(), None

    async def __aenter__(self):
        self.server = await asyncio.start_server(self.serve, "127.0.0.1", 0)
        self.port = self.server.sockets[0].getsockname()[1]
        return self

    async def __aexit__(self, *_):
        self.server.close()
        for ends in self.connections:
            for end in ends:
                end.close()

    def silence_all(self):
        self.silent |= self.connections

    async def silence_at(self, cue, everything):
        """Returns once Errand has sent `cue`, which is lost."""
        self.cue, self.everything, self.met = cue, everything, asyncio.Event()
        await asyncio.wait_for(self.met.wait(), PATIENCE)

    async def serve(self, from_errand, to_errand):
        from_postgres, to_postgres = await asyncio.open_connection("127.0.0.1", SERVER.port)
        ends = (to_errand, to_postgres)
        self.connections.add(ends)

        async def copy(source, target):
            with suppress(ConnectionError):
                while data := await source.read(1 << 16):
                    if self.cue and source is from_errand and self.cue in data:
                        self.silent |= self.connections if self.everything else {ends}
                        self.cue = None
                        self.met.set()
                    if ends not in self.silent:
                        target.write(data)
            if ends not in self.silent:
                target.close()

        with suppress(asyncio.CancelledError):
            await asyncio.gather(copy(from_errand, to_postgres), copy(from_postgres, to_errand))


@asynccontextmanager
async def relayed():
    database = await Database.create()
    async with (
        Relay() as relay,
        serving(DATABASE_URL=database.url(relay.port), ERRAND_LEASE_SECS=LEASE_SECS) as (model, service, http),
    ):
        await database.query(RENEWALS)
        yield database, relay, model, service, http


async def answers(http, conversation="c"):
    async with http.post("/api/agent/call_agent", json={"user_input": "Hi", "conversation_id": conversation}) as reply:
        return reply.ok and (await reply.json())["answer"] == ANSWER


async def keeps_its_lease(database):
    before = await database.query("SELECT count(*) FROM renewals")
    await database.until(f"count(*) >= {before} + 2 FROM renewals")
    assert await database.query("SELECT count(*) FROM renewals WHERE is_late") == "0", "the lease lapsed"


async def the_lease_outlasts_silence_at_each_step():
    async with relayed() as (database, relay, _, _, http):
        # A lost COMMIT leaves the lease's own row locked.
        for cue in [PING, b"BEGIN", b"INSERT INTO workers", b"COMMIT", b"DISCARD PLANS"]:
            silenced = asyncio.create_task(relay.silence_at(cue, everything=cue != b"BEGIN"))
            if cue == b"INSERT INTO workers":
                # Only a new connection sends a statement's text.
                relay.silence_all()
            await silenced
            await keeps_its_lease(database)
            assert await answers(http), cue
        await asyncio.gather(relay.silence_at(b"ROLLBACK", everything=False), database.query(REFUSE_ONE_RENEWAL))
        await keeps_its_lease(database)
        await database.until(
            "count(*) = 0 FROM pg_stat_activity WHERE datname = current_database() AND state ~ 'abort'"
        )


async def runs_are_claimed_after_every_connection_went_silent():
    async with relayed() as (database, relay, model, service, http):
        assert all(await asyncio.gather(*(answers(http, str(number)) for number in range(30))))
        async with Service(model, DATABASE_URL=database.url(), ERRAND_LEASE_SECS=2) as other, client() as direct:
            await direct.post(f"{other.url}/api/runs", json={"user_input": "hold"}, raise_for_status=True)
            relay.silence_all()
        model.gate.set()
        await database.until("count(*) = 31 FROM runs WHERE status = 'completed'")
        await keeps_its_lease(database)

        relay.silence_all()
        service.process.terminate()
        assert await asyncio.wait_for(service.process.wait(), PATIENCE) == 0


async def a_run_whose_commit_is_lost_finishes_once():
    async with relayed() as (database, relay, model, _, http):
        await http.post("/api/runs", json={"user_input": "hold"}, raise_for_status=True)
        # Straight after a renewal, the next commit is the run's.
        await keeps_its_lease(database)
        model.gate.set()
        await relay.silence_at(b"COMMIT", everything=True)
        await database.until("status = 'completed' FROM runs")
        assert await database.query("SELECT content FROM messages ORDER BY idx") == f"hold\n{ANSWER}"


async def long_statements_are_not_cut():
    """With this lease, a silent connection is given up after a fifth of a second."""
    database = await Database.create()
    await database.query("""
        CREATE SEQUENCE alterations;
        CREATE FUNCTION slow_ddl() RETURNS event_trigger LANGUAGE plpgsql AS
            $$ BEGIN IF nextval('alterations') = 1 THEN PERFORM pg_sleep(1.5); END IF; END $$;
        CREATE EVENT TRIGGER slow ON ddl_command_end WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION slow_ddl()""")
    async with Model() as model, Service(model, DATABASE_URL=database.url(), ERRAND_LEASE_SECS=1) as service:
        await database.slow_down_erasing(1.5)
        async with client(base_url=service.url) as http:
            assert await answers(http)
            await http.delete("/api/conversations/c", raise_for_status=True)
        assert await database.query("SELECT count(*) FROM conversations") == "0"


async def main():
    await asyncio.gather(
        the_lease_outlasts_silence_at_each_step(),
        runs_are_claimed_after_every_connection_went_silent(),
        a_run_whose_commit_is_lost_finishes_once(),
        long_statements_are_not_cut(),
    )
    print("Silent connections were replaced, and long statements finished.")


asyncio.run(main())
