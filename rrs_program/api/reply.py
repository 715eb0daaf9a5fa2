"""The work on one request. Each route's subclass puts it in that route's shape: whole, or as server-sent events."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable
from typing import Any, NamedTuple

from rrs_program.api.choice import Choice
from rrs_program.api.failures import Failure
from rrs_program.api.module import CHAT, ChatModule
from rrs_program.api.request import ChatRequest

_KEEP_ALIVE_SECONDS = 15
Modules = Callable[[str], ChatModule]
"""By the model's name."""


class Usage(NamedTuple):
    """Tokens, over every request of every phase."""

    prompt: int
    cached: int
    completion: int
    reasoning: int


class Reply(ABC):
    def __init__(self, request: ChatRequest, modules: Modules):
        self.request = request.checked()
        module = modules(request.model)
        task = CHAT.asked_by(request)
        self.choices = [Choice(index, module, task, request, self._take) for index in range(request.n or 1)]
        self._waiting: list[bytes] = []
        self._news = asyncio.Event()

    async def write(self) -> None:
        tasks = [asyncio.ensure_future(choice.write()) for choice in self.choices]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()

    @property
    def usage(self) -> Usage:
        reflections = [choice.reflection for choice in self.choices]
        return Usage(
            prompt=sum(step.prompt_tokens for reflection in reflections for step in reflection.steps),
            cached=sum(reflection.cached_tokens for reflection in reflections),
            completion=sum(reflection.tokens for reflection in reflections),
            reasoning=sum(choice.reasoning_tokens for choice in self.choices),
        )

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
        self._send_ending()
        yield self._taken()

    def last_events(self, failure: Failure) -> bytes:
        """For a stream that fails after it has begun."""
        self._send_failure(failure)
        return self._taken()

    @abstractmethod
    def whole(self) -> dict[str, Any]: ...

    @abstractmethod
    def _send_delta(self, index: int, kind: str, text: str) -> None:
        """The kind is `content` or `reasoning_content`."""

    @abstractmethod
    def _send_ending(self) -> None: ...

    @abstractmethod
    def _send_failure(self, failure: Failure) -> None: ...

    def _take(self, index: int, kind: str, text: str) -> None:
        if self.request.stream:
            self._send_delta(index, kind, text)
            self._news.set()

    def _taken(self) -> bytes:
        taken = b"".join(self._waiting)
        self._waiting.clear()
        return taken
