"""A request's choices as OpenAI's reply: whole, or as server-sent events."""

import asyncio
import time
import uuid
from collections.abc import AsyncGenerator
from typing import Any

import orjson

from rrs_program.api.choice import Choice
from rrs_program.api.module import CHAT, ChatModule
from rrs_program.api.request import ChatRequest

_KEEP_ALIVE_SECONDS = 15


class Completion:
    def __init__(self, request: ChatRequest, module: ChatModule):
        self.request, task = request, CHAT.asking_for(request.wanted_schema)
        self.choices = [Choice(index, module, task, request, self._add) for index in range(request.n or 1)]
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": request.model}
        self._waiting: list[bytes] = []
        self._begun: set[int] = set()
        self._news = asyncio.Event()

    async def write(self) -> None:
        tasks = [asyncio.ensure_future(choice.write()) for choice in self.choices]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    @property
    def usage(self) -> dict[str, Any]:
        """Over every request of every phase."""
        reflections = [choice.reflection for choice in self.choices]
        read = sum(step.prompt_tokens for reflection in reflections for step in reflection.steps)
        written = sum(reflection.tokens for reflection in reflections)
        return {
            "prompt_tokens": read,
            "completion_tokens": written,
            "total_tokens": read + written,
            "prompt_tokens_details": {"cached_tokens": sum(reflection.cached_tokens for reflection in reflections)},
            "completion_tokens_details": {"reasoning_tokens": sum(choice.reasoning_tokens for choice in self.choices)},
        }

    def whole(self) -> dict[str, Any]:
        choices = [
            _ending(each)
            | {"message": {"role": "assistant", "content": each.content, "reasoning_content": each.reasoning}}
            for each in self.choices
        ]
        return self._head | {"object": "chat.completion", "choices": choices, "usage": self.usage}

    async def events(self) -> AsyncGenerator[bytes, None]:
        """All that has come since the reader last asked. Closing it aborts the work."""
        work = asyncio.ensure_future(self.write())
        work.add_done_callback(lambda _: self._news.set())
        try:
            while not work.done():
                timer = asyncio.get_running_loop().call_later(_KEEP_ALIVE_SECONDS, self._news.set)
                await self._news.wait()
                timer.cancel()
                self._news.clear()
                if not work.done():
                    yield self._taken() or b":\n\n"  # Or a proxy would close the connection during a long revision.
            work.result()
        finally:
            work.cancel()
        for choice in self.choices:
            self._add(choice.index, {}, _ending(choice))
        if self.request.stream_options and self.request.stream_options.include_usage:
            self._waiting.append(self._event([], usage=self.usage))
        yield self._taken() + b"data: [DONE]\n\n"

    def _add(self, index: int, delta: dict[str, str], ending: dict[str, Any] | None = None) -> None:
        if self.request.stream:
            delta = delta if index in self._begun else {"role": "assistant", "content": ""} | delta
            self._begun.add(index)
            self._waiting.append(
                self._event([{"index": index, "delta": delta, "finish_reason": None} | (ending or {})])
            )
            self._news.set()

    def _taken(self) -> bytes:
        taken, self._waiting = b"".join(self._waiting), []
        return taken

    def _event(self, choices: list[dict[str, Any]], **more: Any) -> bytes:
        return event(self._head | {"object": "chat.completion.chunk", "choices": choices} | more)


def event(data: dict[str, Any]) -> bytes:
    return b"data: " + orjson.dumps(data) + b"\n\n"


def _ending(choice: Choice) -> dict[str, Any]:
    return {"index": choice.index, "finish_reason": choice.finish_reason, "logprobs": None, "reflection": choice.record}
