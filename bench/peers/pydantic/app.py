"""Pydantic AI behind FastAPI, storing each run's new messages as its chat-app example does."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiosqlite
from calc import calculator
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from openai import AsyncOpenAI, DefaultAioHttpClient
from pydantic import BaseModel
from pydantic_ai import Agent, ModelMessagesTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

provider = OpenAIProvider(openai_client=AsyncOpenAI(http_client=DefaultAioHttpClient()))
agent = Agent(
    OpenAIChatModel("mock", provider=provider), instructions="You are a helpful assistant.", tools=[calculator]
)


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with aiosqlite.connect(os.environ["DB"], isolation_level=None) as app.state.db:
        await app.state.db.executescript(
            """PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL;
            CREATE TABLE IF NOT EXISTS turns (id INTEGER PRIMARY KEY, conversation TEXT, body BLOB);
            CREATE INDEX IF NOT EXISTS by_conversation ON turns (conversation)"""
        )
        yield


app = FastAPI(lifespan=lifespan)


class Chat(BaseModel):
    message: str
    stream: bool


@app.get("/health")
async def health() -> str:
    return "ok"


@app.post("/chat/{conversation}", response_model=None)
async def chat(conversation: str, chat: Chat) -> Any:
    db = app.state.db
    rows = await db.execute_fetchall("SELECT body FROM turns WHERE conversation = ? ORDER BY id", [conversation])
    history = [message for (body,) in rows for message in ModelMessagesTypeAdapter.validate_json(body)]

    async def save(result: Any) -> None:
        row = [conversation, result.new_messages_json()]
        await db.execute("INSERT INTO turns (conversation, body) VALUES (?, ?)", row)

    if not chat.stream:
        result = await agent.run(chat.message, message_history=history)
        await save(result)
        return {"text": result.output}

    async def events() -> AsyncIterator[str]:
        async with agent.run_stream(chat.message, message_history=history) as result:
            # Pydantic AI groups tokens by 0.1 s by default; the other peers send one event for each.
            async for delta in result.stream_text(delta=True, debounce_by=None):
                yield f"data: {json.dumps({'delta': delta})}\n\n"
        await save(result)
        yield 'data: {"done":true}\n\n'

    return StreamingResponse(events(), media_type="text/event-stream")
