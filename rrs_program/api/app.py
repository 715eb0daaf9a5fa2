"""The routes, and who may use them how much."""

import asyncio
import hmac
import time
from collections.abc import Iterator
from contextlib import aclosing, contextmanager
from typing import Any

import dspy
import orjson
from fastapi import Depends, FastAPI, Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from rrs_program.api.completion import Completion
from rrs_program.api.failures import Failure, failure_of
from rrs_program.api.metrics import Metrics
from rrs_program.api.module import ChatModule
from rrs_program.api.reply import Reply
from rrs_program.api.responses import Response as ResponsesReply
from rrs_program.serving.ports import is_loopback

_ROUTES: dict[str, type[Completion | ResponsesReply]] = {
    "/v1/chat/completions": Completion,
    "/v1/responses": ResponsesReply,
}
_GONE = 499
_BODY_SECONDS = 60
_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]


class Endpoint:
    """The routes that answer. It speaks ASGI itself, to notice a client that leaves while nothing is being sent."""

    def __init__(
        self, modules: dict[str, ChatModule], key: str | None, max_body: int, max_requests: int, **context: Any
    ):
        self.modules, self.metrics = modules, Metrics()
        self._key, self._max_body, self._max_requests, self._in_flight = key, max_body, max_requests, 0
        self._context = context | {"disable_history": True, "trace": None}
        self.metrics.in_flight.set_function(lambda: self._in_flight)

    async def admit(self, request: Request) -> None:
        if self._key:
            scheme, _, given = request.headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(
                given.strip().encode("latin-1"), self._key.encode()
            ):
                raise Failure(401, "The API key is missing or wrong.", "invalid_api_key")
        elif not _is_local(request.url.hostname or ""):  # Any web page can point a name of its own at this machine.
            raise Failure(403, "Without RRS_API_KEY, the server answers only as localhost or 127.0.0.1.")

    def module(self, name: str) -> ChatModule:
        if name not in self.modules:
            message = f"There is no model {name[:100]!r}: choose from {', '.join(self.modules)}."
            raise Failure(404, message, "model_not_found", "model")
        return self.modules[name]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, model, status, started = Request(scope, receive), "", 200, time.monotonic()
        try:
            await self.admit(request)
            with self._room(1):
                reply = _ROUTES[scope["path"]](await self._body(request), self.module)
                model = reply.request.model
                with self._room(len(reply.choices) - 1), dspy.context(**self._context):
                    respond = _stream if reply.request.stream else _whole
                    work = asyncio.ensure_future(respond(reply, request, send))
                    leaving = asyncio.ensure_future(receive())
                    leaving.add_done_callback(lambda _: work.cancel())
                    try:
                        await asyncio.wait([work])
                    finally:
                        leaving.cancel()
            status = _GONE if work.cancelled() else work.result()
            if status == 200:
                self.metrics.answered(reply, time.monotonic() - started)
        except ClientDisconnect:
            status = _GONE
        except Exception as error:
            status = (failure := failure_of(error)).status
            await _refusal(failure)(scope, receive, send)
        self.metrics.requests.labels(model, status).inc()

    @contextmanager
    def _room(self, choices: int) -> Iterator[None]:
        if self._in_flight + choices > self._max_requests:
            raise Failure(
                429, f"The server writes at most {self._max_requests} choices at once.", "rate_limit_exceeded"
            )
        self._in_flight += choices
        try:
            yield
        finally:
            self._in_flight -= choices

    async def _body(self, request: Request) -> bytes:
        # A web page may post any other type to this machine without asking.
        if not request.headers.get("content-type", "").lower().startswith("application/json"):
            raise Failure(415, "The Content-Type must be application/json.")
        too_large = Failure(413, f"The request is larger than {self._max_body:,} bytes.", "request_too_large")
        if int(request.headers.get("content-length", 0)) > self._max_body:
            raise too_large
        body = bytearray()
        try:
            async with asyncio.timeout(_BODY_SECONDS):
                async for part in request.stream():
                    body += part
                    if len(body) > self._max_body:
                        raise too_large
        except TimeoutError:
            raise Failure(408, f"The request's body did not arrive within {_BODY_SECONDS} s.") from None
        return bytes(body)


async def _whole(reply: Reply, request: Request, send: Send) -> int:
    await reply.write()
    await _json(reply.whole())(request.scope, request.receive, send)
    return 200


async def _stream(reply: Reply, request: Request, send: Send) -> int:
    """The head waits for the first event, so that an early failure has its own status."""
    begun, status, last = False, 200, b""
    try:
        async with aclosing(reply.events()) as events:
            async for data in events:
                if not begun:
                    begun = True
                    await send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
                await send({"type": "http.response.body", "body": data, "more_body": True})
    except Exception as error:
        if not begun:
            raise
        failure = failure_of(error)
        status, last = failure.status, reply.last_events(failure)
    await send({"type": "http.response.body", "body": last})
    return status


def application(endpoint: Endpoint) -> FastAPI:
    app = FastAPI(openapi_url=None)  # Its pages would load scripts from elsewhere.
    app.router.routes.extend(Route(path, endpoint, methods=["POST"]) for path in _ROUTES)
    guarded, created = [Depends(endpoint.admit)], int(time.time())

    def card(name: str) -> dict[str, Any]:
        plan = endpoint.module(name).plan
        return {"id": name, "object": "model", "created": created, "owned_by": "rrs", "description": plan}

    @app.get("/v1/models", dependencies=guarded)
    async def models() -> Response:
        return _json({"object": "list", "data": list(map(card, endpoint.modules))})

    @app.get("/v1/models/{name:path}", dependencies=guarded)
    async def model(name: str) -> Response:
        return _json(card(name))

    @app.get("/metrics", dependencies=guarded)
    async def metrics() -> Response:
        return Response(generate_latest(endpoint.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "ok"})

    @app.exception_handler(Failure)
    @app.exception_handler(HTTPException)
    async def refused(request: Request, error: Any) -> Response:
        if isinstance(error, HTTPException):
            error = Failure(
                error.status_code, f"{error.detail}. RRS serves POST {' and '.join(_ROUTES)}, and GET /v1/models."
            )
        return _refusal(error)

    return app


def _json(body: dict[str, Any], status: int = 200, headers: dict[str, str] | None = None) -> Response:
    return Response(orjson.dumps(body), status, headers, "application/json")


def _refusal(failure: Failure) -> Response:
    headers = {"Retry-After": str(failure.retry_after)} if failure.status == 429 else None
    return _json(failure.body, failure.status, headers)


def _is_local(host: str) -> bool:
    try:
        return is_loopback(host)
    except ValueError:
        return host == "localhost"
