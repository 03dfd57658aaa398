"""Agno AgentOS with its built-in routes."""

import os
from typing import Any

from agno.agent import Agent
from agno.db.sqlite import AsyncSqliteDb
from agno.models.openai import OpenAIChat
from agno.os import AgentOS
from calc import calculator
from openai import DefaultAioHttpClient
from sqlalchemy import event

db = AsyncSqliteDb(db_file=os.environ["DB"])


@event.listens_for(db.db_engine.sync_engine, "connect")
def tune(connection: Any, _record: Any) -> None:
    connection.cursor().execute("PRAGMA synchronous=NORMAL")


agent = Agent(
    id="calc",
    model=OpenAIChat(id="mock", client_params={"http_client": DefaultAioHttpClient()}),
    instructions="You are a helpful assistant.",
    tools=[calculator],
    db=db,
    add_history_to_context=True,
    # Agno's default window is 3 runs; the other peers send everything.
    num_history_runs=10_000,
    telemetry=False,
)
app = AgentOS(agents=[agent], telemetry=False).get_app()
