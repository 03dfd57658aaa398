"""LangGraph's create_agent and AsyncSqliteSaver behind FastAPI."""

import json
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from calc import calculator
from fastapi import FastAPI
from fastapi.responses import StreamingResponse
from langchain.agents import create_agent
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from openai import DefaultAioHttpClient
from pydantic import BaseModel


@asynccontextmanager
async def lifespan(app: FastAPI) -> AsyncIterator[None]:
    async with AsyncSqliteSaver.from_conn_string(os.environ["DB"]) as saver:
        await saver.setup()
        await saver.conn.execute("PRAGMA synchronous=NORMAL")
        app.state.agent = create_agent(
            ChatOpenAI(model="mock", stream_usage=True, http_async_client=DefaultAioHttpClient()),
            tools=[calculator],
            system_prompt="You are a helpful assistant.",
            checkpointer=saver,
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
    config = {"configurable": {"thread_id": conversation}}
    state = {"messages": [{"role": "user", "content": chat.message}]}
    if not chat.stream:
        result = await app.state.agent.ainvoke(state, config)
        return {"text": result["messages"][-1].content}

    async def events() -> AsyncIterator[str]:
        async for token, meta in app.state.agent.astream(state, config, stream_mode="messages"):
            if token.content and meta["langgraph_node"] == "model":
                yield f"data: {json.dumps({'delta': token.content})}\n\n"
        yield 'data: {"done":true}\n\n'

    return StreamingResponse(events(), media_type="text/event-stream")
