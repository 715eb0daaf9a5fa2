"""HTTP to a model's server, with failures named so that DSPy retries the transient ones."""

import atexit
import json
import os
import re
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager
from functools import cache
from typing import Any, Self
from urllib.parse import urlsplit

import aiohttp
import orjson
from dspy import lm15
from dspy.clients._http import retry_after_seconds

from rrs_program import background
from rrs_program.engines.keys import without_keys
from rrs_program.errors import EngineError, InputError, ServerUnavailable

TOO_LONG = re.compile(
    r"context (length|window|size)|maximum (allowed|model) length|max_(completion_)?tokens.*too large"
    r"|prompt is too long",
    re.IGNORECASE,
)
_KEYS = "RRS_API_KEY, or RRS_CRITIC_API_KEY for --critic-url"


@cache
def _session(_loop: object) -> aiohttp.ClientSession:
    # No limit on connections: the server's scheduler should see every request. Idle ones are dropped before
    # SGLang's own 5 s, so that none is reused just as the server closes it.
    session = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=4))
    owner = os.getpid()
    atexit.register(lambda: os.getpid() == owner and background.submit(session.close()).result(5))
    return session


class Server:
    def __init__(self, url: str, api_key: str | None, timeout: float):
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self.timeout = timeout
        try:
            valid = urlsplit(self.url).hostname and urlsplit(self.url).port != 0
        except ValueError:
            valid = False
        if not valid:
            raise InputError(f"{url!r} is not a server's address, such as http://127.0.0.1:30000")
        self._headers = {"Content-Type": "application/json"}
        if key := api_key or os.environ.get("RRS_API_KEY"):
            self._headers["Authorization"] = f"Bearer {key}"

    @classmethod
    def at_root(cls, url: str, api_key: str | None, timeout: float) -> Self:
        """For a server's own routes, given its address with or without OpenAI's `/v1`."""
        return cls(url.rstrip("/").removesuffix("/v1"), api_key, timeout)

    @asynccontextmanager
    async def request(
        self, path: str, body: Any = None, headers: dict[str, str] | None = None, timeout: float | None = None
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Leaving the block early closes the connection, which aborts the server's work."""
        silence = timeout or self.timeout
        try:
            async with _session(background.loop()).request(
                "GET" if body is None else "POST",
                self.url + path,
                data=body,
                headers=self._headers | (headers or {}),
                timeout=aiohttp.ClientTimeout(sock_connect=min(silence, 30), sock_read=silence),
            ) as response:
                if response.status != 200:
                    text = without_keys(await response.text(errors="replace"), self._headers)
                    raise refusal(response.status, text, response.headers.get("Retry-After"))
                yield response
        except aiohttp.SocketTimeoutError as error:
            raise lm15.TimeoutError(f"the server at {self.url} sent nothing for {silence:g} s") from error
        except aiohttp.ClientError as error:
            raise lm15.TransportError(f"cannot reach the server at {self.url}: {error}") from error

    async def events(self, path: str, body: dict[str, Any]) -> AsyncGenerator[dict[str, Any], None]:
        """A streamed reply: a JSON object a line, bare or as server-sent events."""
        async with self.request(path, orjson.dumps(body)) as response:
            rest = b""
            async for data in response.content.iter_any():
                *lines, rest = (rest + data).split(b"\n")
                for line in lines:
                    if (start := line.find(b"{")) >= 0:
                        yield _event(line[start:])

    def describe(self, path: str, timeout: float = 30, body: dict[str, Any] | None = None) -> dict[str, Any]:
        """What the server says about itself at `path`: nothing, if it has no such page."""

        async def get() -> Any:
            async with self.request(path, body and orjson.dumps(body), timeout=timeout) as response:
                return json.loads(await response.read())

        try:
            page = background.run(get())
        except (lm15.InvalidRequestError, ValueError):
            return {}
        except lm15.AuthError as error:
            raise EngineError(f"the server at {self.url} wants a valid API key: set {_KEYS}") from error
        except lm15.LM15Error as error:
            raise ServerUnavailable(error.message) from error
        return page if isinstance(page, dict) else {}


def _event(line: bytes) -> dict[str, Any]:
    try:
        event = json.loads(line.decode(errors="replace"))
    except ValueError as error:
        raise lm15.ServerError(f"the server's reply is not JSON: {line[:200]!r}") from error
    if failure := event.get("error"):
        raise refusal(failure.get("code", 500) if isinstance(failure, dict) else 500, str(failure))
    return dict(event)


def refusal(status: int, text: str, retry_after: str | None = None) -> lm15.ProviderError:
    kind: type[lm15.ProviderError] = lm15.InvalidRequestError
    if TOO_LONG.search(text):  # llama.cpp calls that a fault of its own.
        kind = lm15.ContextLengthError
    elif status >= 500 or status == 408:
        kind = lm15.ServerError
    elif status == 429:
        kind = lm15.RateLimitError
    elif status in (401, 403):
        kind = lm15.AuthError
    message = f"the server answered {status}: {text[:500]}"
    return kind(message, status=status, retry_after=retry_after_seconds(retry_after))
