"""Send every other request of a run through its replay too, such as a plain `dspy.Predict`'s or a judge's.

Two methods then get one reply to one request, so the modules further on see the same inputs and share their drafts.
The requests are also stored, priced and held to the limit of cost, and a failure is seen even if it is caught.

A program may keep an LM anywhere, and DSPy's callbacks can neither answer nor refuse a request. So RRS stands in
front of the two functions through which DSPy sends them all. Outside a run it passes each on untouched.
"""

import json
import threading
import uuid
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import replace
from functools import cache, partial
from hashlib import blake2b

import dspy
from dspy import lm15
from dspy.clients import execution
from dspy.clients.call_result import CallResult, combine
from dspy.clients.execution import PreparedCall
from pydantic_core import to_json

from rrs_program import background
from rrs_program.engines.base import Completion
from rrs_program.engines.bridge import PROGRESS
from rrs_program.engines.client import Client, derive
from rrs_program.engines.messages import message_of
from rrs_program.engines.prompts.turns import read_response
from rrs_program.transcript import Step
from rrs_program.writing.replay import Share, current_share
from rrs_program.writing.steps import step_of

Execute = Callable[[dspy.BaseLM, PreparedCall], CallResult]
AsyncExecute = Callable[[dspy.BaseLM, PreparedCall], Awaitable[CallResult]]

_PARTS = {
    "text": (lm15.TextPart, ["text"]),
    "thinking": (lm15.ThinkingPart, ["text"]),
    "tool_call": (lm15.ToolCallPart, ["id", "name", "input"]),
    "data": (lm15.DataPart, ["value"]),
    "citation": (lm15.CitationPart, ["url", "title", "text"]),
}
_SENDING: ContextVar[bool] = ContextVar("rrs_sending", default=False)
"""An engine may hand its request on to another LM, and that is no second request."""


@cache
def follow_calls() -> None:
    execution.execute = partial(_execute, execution.execute)
    execution.aexecute = partial(_aexecute, execution.aexecute)


def _execute(execute: Execute, lm: dspy.BaseLM, call: PreparedCall) -> CallResult:
    if not (share := current_share()) or _SENDING.get():
        return execute(lm, call)
    results = []
    for request in _requests(share, lm, call):
        if request.can_be_shared and threading.current_thread().name != background.THREAD:
            results.append(background.run(request.shared(partial(background.in_thread, execute))))
        else:
            with request.sending():
                results.append(request.kept(execute(lm, request.call)))
    return _combined(lm, results)


async def _aexecute(execute: AsyncExecute, lm: dspy.BaseLM, call: PreparedCall) -> CallResult:
    if not (share := current_share()) or _SENDING.get():
        return await execute(lm, call)
    results = []
    for request in _requests(share, lm, call):
        if request.can_be_shared:
            results.append(await background.hop(request.shared(execute)))
        else:
            with request.sending():
                results.append(request.kept(await execute(lm, request.call)))
    return _combined(lm, results)


def _requests(share: Share, lm: dspy.BaseLM, call: PreparedCall) -> list["_Request"]:
    """The run's store stands in for DSPy's cache, which would give all samples one reply."""
    kind = _Request if PROGRESS.get() is None else _OfPhase
    return [kind(share, lm, replace(one, n=1, cache=False)) for one in call.candidates()]


def _combined(lm: dspy.BaseLM, results: list[CallResult]) -> CallResult:
    return results[0] if len(results) == 1 else combine(results, model_type=lm.model_type)


class _Request:
    def __init__(self, share: Share, lm: dspy.BaseLM, call: PreparedCall):
        self.share = share
        self.lm = lm
        self.call = call

    @property
    def can_be_shared(self) -> bool:
        """Log-probabilities are not stored."""
        return self.call.request.config.logprobs is None

    async def shared(self, execute: AsyncExecute) -> CallResult:
        key = self._take_turn()
        steps: list[Step] = []
        self.share.logs.append(steps)

        async def make() -> tuple[Step, Completion]:
            with _sending():
                reply = self._reply(await execute(self.lm, self.call))
            return self._step(reply, key), reply

        reply = await self.share.get(key, make)
        steps.append(self._step(reply, key))
        return CallResult.native(_response(self.lm, reply), model_type=self.lm.model_type)

    @contextmanager
    def sending(self) -> Iterator[None]:
        """Around a request that is not shared."""
        self.share.replay.require_room()
        with self.share.noting_failure(), _sending():
            yield

    def kept(self, result: CallResult) -> CallResult:
        reply = self._reply(result)
        step = self._step(reply, uuid.uuid4().hex)
        self.share.replay.keeper.keep(step, reply)
        self.share.logs.append([step])
        return result

    def _take_turn(self) -> str:
        """The request's key. A program that asks twice wants two samples."""
        request, rollout = self.call.request, self.call.rollout_id
        parts = [Client(self.lm).name + self.share.replay.keeper.place_of(self.lm), request, rollout]
        asked = blake2b(to_json(parts, fallback=str, bytes_mode="hex"), digest_size=12).hexdigest()
        self.share.calls[asked] += 1
        turn = self.share.calls[asked]
        if request.config.seed is not None and (rollout or turn > 1):  # One seed would give one sample.
            config = replace(request.config, seed=derive(request.config.seed, rollout, turn))
            self.call = replace(self.call, request=replace(request, config=config))
        return f"{asked}-{turn}"

    def _reply(self, result: CallResult) -> Completion:
        (response,) = result.responses
        self.share.replay.keeper.confirm(self.lm, response.model)
        self.share.generated += response.usage.output_tokens or 0
        kept = [part for part in response.message.parts if part.type in _PARTS]
        parts = [[part.type, {name: getattr(part, name) for name in _PARTS[part.type][1]}] for part in kept]
        return replace(read_response(response), ids=json.dumps(parts).encode())

    def _step(self, reply: Completion, key: str) -> Step:
        request = self.call.request
        texts = [request.system] if isinstance(request.system, str) else []
        texts += [message_of(message).text for message in request.messages]
        return step_of(self.lm, reply, "call", "\n\n".join(texts), key=key)


class _OfPhase(_Request):
    """It is in the replay already. Only the model that answers it is still to be seen."""

    @property
    def can_be_shared(self) -> bool:
        return False

    @contextmanager
    def sending(self) -> Iterator[None]:
        with _sending():
            yield

    def kept(self, result: CallResult) -> CallResult:
        self.share.replay.keeper.confirm(self.lm, result.responses[0].model)
        return result


@contextmanager
def _sending() -> Iterator[None]:
    token = _SENDING.set(True)
    try:
        yield
    finally:
        _SENDING.reset(token)


def _response(lm: dspy.BaseLM, reply: Completion) -> lm15.Response:
    said = tuple(_PARTS[kind][0](**fields) for kind, fields in json.loads(reply.ids)) or (lm15.TextPart(""),)
    usage = lm15.Usage(
        input_tokens=reply.prompt_tokens,
        output_tokens=reply.completion_tokens,
        cache_read_tokens=reply.cached_tokens,
        cache_write_tokens=reply.cache_writes or None,
    )
    finish = "stop" if reply.finish_reason == "stop" else "length"
    message = lm15.Message("assistant", said)
    return lm15.Response(id=None, model=lm.model, message=message, finish_reason=finish, usage=usage)
