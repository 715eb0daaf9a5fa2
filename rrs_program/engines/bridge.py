"""Present an engine to `dspy.LM`, which adds retries, caching, callbacks, history and usage tracking."""

import asyncio
import queue
from base64 import b64decode, b64encode
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from contextvars import ContextVar
from dataclasses import replace
from functools import partial
from typing import Any, Self

import dspy
from dspy import lm15

from rrs_program import background
from rrs_program.engines import refusals, registry
from rrs_program.engines.base import FILTERED, ChatEngine, Completion, Engine, Job, rounded
from rrs_program.engines.constraint import Constraint
from rrs_program.engines.keys import keys_hidden, storable
from rrs_program.engines.messages import has_media, message_of
from rrs_program.engines.repetition import is_looping
from rrs_program.engines.steering import HALTED, HALTS
from rrs_program.engines.templates.template import TEMPLATE_ARGS, Template, Turn, unpack
from rrs_program.transcript import split_thought

EXTENSION = "rrs_transcript"
"""The request extension that holds a transcript to continue. Requests without it are ordinary chat."""
PROGRESS: ContextVar[list[Completion] | None] = ContextVar("rrs_progress", default=None)
"""Receives the latest completion, so that a caller who aborts a request can count what it had cost."""
WATCH: ContextVar[Callable[[str], None] | None] = ContextVar("rrs_watch", default=None)
"""Is told all the text so far, every few tokens. It costs far less than DSPy's stream."""

_CHAT_TOKENS, _WATCHED_TOKENS, _CHECKED_TOKENS = 32768, 16, 8
_Emit = Callable[[Any], None]


class _Bridge:
    def __init__(self, options: dict[str, Any], engine: Engine | None = None):
        self.options = options
        self._engine = engine
        self._for_images: ChatEngine | None = None

    @property
    def engine(self) -> Engine:
        # A loaded program connects when it first runs.
        self._engine = self._engine or registry.reopen(**self.options)
        return self._engine

    def dump_state(self) -> dict[str, Any]:
        return storable(self.options)

    @classmethod
    def load_state(cls, state: dict[str, Any]) -> Self:
        return cls(state)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.dump_state(),)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # Optimisers copy programs freely; the connection and the weights are shared.

    async def ready(self) -> Engine:
        return self._engine or await background.in_thread(lambda: self.engine)

    async def _respond(self, request: lm15.Request, emit: _Emit | None = None) -> lm15.Response:
        with keys_hidden(self.options):
            return await self._confirmed_reply(await self.ready(), request, emit)

    async def _confirmed_reply(self, engine: Engine, request: lm15.Request, emit: _Emit | None) -> lm15.Response:
        if not (engine.identity and dspy.settings.get("rrs_share")):
            return await self._reply(engine, request, emit)
        try:  # A run is about to store the reply under this model's name.
            response = await self._reply(engine, request, emit)
        except lm15.InvalidRequestError:
            await engine.identity.confirm()
            raise
        await engine.identity.confirm()
        return response

    async def _reply(self, engine: Engine, request: lm15.Request, emit: _Emit | None) -> lm15.Response:
        extensions = dict(request.config.extensions or {})
        transcript = extensions.pop(EXTENSION, None)
        if "template_args" in extensions:
            raise lm15.UnsupportedFeatureError("template_args are fixed by connect(): connect again")
        if isinstance(engine, ChatEngine) and not transcript:
            return await engine.chat(request, emit)
        if not transcript and has_media(request):
            self._for_images = self._for_images or await background.in_thread(self._chat_route, engine)
            return await self._for_images.chat(request, emit)
        assert engine.template is not None
        if TEMPLATE_ARGS in extensions or TEMPLATE_ARGS in (extensions.get("extra_body") or {}):
            raise lm15.UnsupportedFeatureError(f"{TEMPLATE_ARGS} cannot be set here: use connect(template_args=...)")
        make = partial(_job, engine, request, transcript, extensions, emit is not None)
        job = make() if transcript else await background.in_thread(make)  # A chat is yet to be tokenised.
        watch = WATCH.get()
        halts = HALTS.get() if transcript else None
        if (watch or halts) and not emit:
            job = replace(job, live=True, interval=_CHECKED_TOKENS if halts else _WATCHED_TOKENS)
        # A phase reads the raw text. Other predictors must not find a draft answer in the thinking.
        opens, dialect = engine.template.opens_thought, engine.template.dialect
        deltas = _Deltas(emit)
        progress = PROGRESS.get() or [Completion()]
        async with aclosing(refusals.generate(engine, job)) as completions:
            async for completion in completions:
                progress[0] = completion
                if completion.finish_reason not in ("stop", FILTERED) and is_looping(completion.text):
                    completion = replace(completion, finish_reason="loop")
                    break
                if job.live and not completion.finish_reason:
                    # Without half a character, or half a mark.
                    text = dialect.from_model(dialect.settled(completion.text.rstrip("\ufffd")))
                    deltas.show(*(("", text) if transcript else _separate(text, opens, finished=False)))
                    if watch:
                        watch(text)
                    if halts and halts(text):
                        completion = _halted(completion, engine.template)
                        break
        finished, text = completion.finish_reason == "stop", dialect.from_model(completion.text)
        thought, reply = ("", text) if transcript else _separate(text, opens, finished)
        deltas.show(thought, reply)
        reply = completion.text if transcript else reply  # A phase reads the dialect itself, with the ids beside it.
        return lm15.Response(
            id=None,
            model=completion.served_by or request.model,
            message=lm15.Message.assistant([*([lm15.ThinkingPart(thought)] if thought else []), lm15.TextPart(reply)]),
            finish_reason=completion.finish_reason if completion.finish_reason in ("stop", FILTERED) else "length",
            usage=lm15.Usage(
                input_tokens=completion.prompt_tokens,
                output_tokens=completion.completion_tokens,
                cache_read_tokens=completion.cached_tokens,
            ),
            provider_data={
                "ids": b64encode(completion.ids).decode() if transcript else "",  # DSPy's history would keep them.
                "finish_reason": completion.finish_reason,
                "stopped_on": completion.stopped_on,
                "logprobs": [[text, rounded(score)] for text, score in completion.logprobs],
            },
        )

    def _chat_route(self, engine: Engine) -> ChatEngine:
        """Only the server knows how an image becomes tokens."""
        if engine.sees_images is None:
            raise lm15.UnsupportedFeatureError(
                f"{engine.model} on the {engine.name} engine takes text only, and no image, audio or file: "
                "connect to a server that runs a vision model, or to a hosted one"
            )
        url, name = engine.sees_images
        options = self.options | {"engine": "litellm-chat", "url": url, "model": f"hosted_vllm/{name}"}
        options.pop("num_ctx", None)
        chat = registry.reopen(**options)
        assert isinstance(chat, ChatEngine)
        return chat

    async def _events(self, request: lm15.Request, put: _Emit) -> None:
        try:
            put(lm15.StreamStartEvent(model=request.model))
            response = await self._respond(request, lambda delta: put(lm15.StreamDeltaEvent(delta)))
            put(lm15.StreamEndEvent(response.finish_reason, response.usage, response.provider_data))
        finally:
            put(None)


class SyncBridge(_Bridge):
    def complete(self, request: lm15.Request) -> lm15.Response:
        return background.run(self._respond(request))

    def stream(self, request: lm15.Request) -> Iterator[Any]:
        events: queue.SimpleQueue[Any] = queue.SimpleQueue()
        work = background.submit(self._events(request, events.put))
        try:
            yield from iter(events.get, None)
            work.result()
        finally:
            work.cancel()


class AsyncBridge(_Bridge):
    async def complete(self, request: lm15.Request) -> lm15.Response:
        return await background.hop(self._respond(request))

    async def stream(self, request: lm15.Request) -> AsyncIterator[Any]:
        events: asyncio.Queue[Any] = asyncio.Queue()
        caller = asyncio.get_running_loop()

        def put(event: Any) -> None:
            if not caller.is_closed():
                caller.call_soon_threadsafe(events.put_nowait, event)

        work = background.submit(self._events(request, put))
        try:
            while (event := await events.get()) is not None:
                yield event
            await asyncio.wrap_future(work)
        finally:
            work.cancel()


def engine_of(lm: Any) -> Engine | None:
    """The engine of an LM that `connect` made; None for any other."""
    return lm.engine.engine if isinstance(lm.engine, SyncBridge) else None


def _halted(completion: Completion, template: Template) -> Completion:
    """A stream's text may lag behind its tokens."""
    text = template.decode(unpack(completion.ids)) if completion.ids else completion.text
    return replace(completion, text=text, finish_reason=HALTED)


def _job(engine: Engine, request: lm15.Request, transcript: Any, extra: dict[str, Any], live: bool) -> Job:
    assert engine.template is not None
    config = request.config
    max_tokens, constraint = config.max_tokens or _CHAT_TOKENS, None
    if transcript:
        text, ids, route = transcript["text"], b64decode(transcript["ids"]), transcript["route"]
        if given := transcript.get("constraint"):
            constraint = Constraint.from_json(given)
    else:
        text, route = engine.template.render(_turns(request)), ""
        if engine.context and engine.template.outgrows(text, engine.context):
            raise lm15.ContextLengthError(
                f"the prompt's {len(text):,} characters exceed the context of {engine.context}"
            )
        ids = engine.template.encode(text)
        if engine.context:
            max_tokens = min(max_tokens, engine.context - len(ids) // 4)
            if max_tokens < 1:
                raise lm15.ContextLengthError(
                    f"the prompt's {len(ids) // 4} tokens fill the context of {engine.context}"
                )
    penalties = {"frequency_penalty": config.frequency_penalty, "presence_penalty": config.presence_penalty}
    temperature = 1.0 if config.temperature is None else config.temperature
    return Job(
        text=text,
        ids=ids,
        max_tokens=max_tokens,
        temperature=0.0 if config.top_p == 0 else temperature,
        top_p=config.top_p or 1.0,
        top_k=config.top_k,
        stop=tuple(map(engine.template.dialect.to_model, config.stop)),
        seed=config.seed,
        extra=extra | {name: value for name, value in penalties.items() if value is not None},
        route=route,
        live=live,
        constraint=constraint,
        logprobs=bool(transcript) and config.logprobs is not None,
        needs_logprobs=bool(transcript) and transcript.get("needs_logprobs", False),
        barred=tuple(unpack(b64decode(transcript.get("barred", "")))) if transcript else (),
    )


def _turns(request: lm15.Request) -> list[Turn]:
    turns = [Turn("system", request.system)] if isinstance(request.system, str) else []
    if request.tools:
        raise lm15.UnsupportedFeatureError("this engine takes tools only in the prompt: use the litellm engine")
    for message in map(message_of, request.messages):
        if turns and turns[-1].role == message.role == "user":  # Many templates refuse two in a row.
            turns[-1] = Turn("user", f"{turns[-1].text}\n\n{message.text}")
        else:
            turns.append(Turn(message.role, message.text))
    return turns


def _separate(text: str, opens: bool, finished: bool) -> tuple[str, str]:
    thought, reply, in_thought = split_thought(text, opens)
    # A model that ends without closing its thought has answered inside it.
    return thought, (thought if in_thought and finished else reply).lstrip()


class _Deltas:
    """Turns a growing thought and reply into the pieces that are new."""

    def __init__(self, emit: _Emit | None):
        self.emit, self.thought, self.reply = emit, 0, 0

    def show(self, thought: str, reply: str) -> None:
        if self.emit and len(thought) > self.thought:
            self.emit(lm15.ThinkingDelta(thought[self.thought :], part_index=0))
            self.thought = len(thought)
        if self.emit and len(reply) > self.reply:
            self.emit(lm15.TextDelta(reply[self.reply :], part_index=1))
            self.reply = len(reply)
