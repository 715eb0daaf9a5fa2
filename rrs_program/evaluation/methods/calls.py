"""Send a program's other requests through the replay too, such as those of a plain `dspy.Predict`.

Two methods then get one reply to one request, so the modules further on see the same inputs and share their drafts.
The requests are also stored, counted and priced.
"""

import json
import threading
from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import cache, partial
from hashlib import blake2b
from typing import Any

import dspy
from dspy import lm15
from pydantic_core import to_json

from rrs_program import background
from rrs_program.engines.base import Completion
from rrs_program.engines.bridge import PROGRESS
from rrs_program.engines.client import Client, derive
from rrs_program.engines.messages import message_of
from rrs_program.engines.prompts.turns import Prompt
from rrs_program.transcript import Step
from rrs_program.writing.replay import Share, current_share
from rrs_program.writing.steps import step_of

_PARTS = {
    "text": (lm15.TextPart, ["text"]),
    "thinking": (lm15.ThinkingPart, ["text"]),
    "tool_call": (lm15.ToolCallPart, ["id", "name", "input"]),
}


def replayed(lm: dspy.BaseLM, **options: Any) -> dspy.BaseLM:
    """A copy for a run. Its store stands in for DSPy's cache, which would give all samples one reply."""
    copy = lm.copy(cache=False, **options)
    copy.__class__ = _replaying(copy.__class__)
    return copy


def with_replay(twin: dspy.Module) -> dspy.Module:
    """Change a program's copy, so that each predictor's own LM is `replayed`."""
    for _, predictor in twin.named_sub_modules(dspy.Predict):
        predictor.lm = predictor.lm and replayed(predictor.lm)
    return twin


@cache
def _replaying(kind: Any) -> Any:
    class Replaying(kind):
        replays = True

        def __call__(self, prompt: Any = None, **options: Any) -> Any:
            send = partial(super().__call__, **options)
            if not (share := _share_for(prompt)) or threading.current_thread().name == background.THREAD:
                return send(prompt)
            return background.run(_reply(share, self, prompt, options, partial(background.in_thread, send)))

        async def acall(self, prompt: Any = None, **options: Any) -> Any:
            send = partial(super().acall, **options)
            if not (share := _share_for(prompt)):
                return await send(prompt)
            return await background.hop(_reply(share, self, prompt, options, send))

    Replaying.__name__ = kind.__name__  # Traces name a call by it.
    return kind if hasattr(kind, "replays") else Replaying


def _share_for(prompt: Any) -> Share | None:
    """A phase's request is in the replay already, and log-probabilities are not stored."""
    shared = isinstance(prompt, lm15.Request) and prompt.config.logprobs is None and PROGRESS.get() is None
    return current_share() if shared else None


async def _reply(
    share: Share,
    lm: dspy.BaseLM,
    request: lm15.Request,
    options: dict[str, Any],
    send: Callable[[lm15.Request], Awaitable[lm15.Response]],
) -> lm15.Response:
    rollout = options.get("rollout_id") or lm.kwargs.get("rollout_id")
    parts = [Client(lm).name, request, rollout]
    asked = blake2b(to_json(parts, fallback=str, bytes_mode="hex"), digest_size=12).hexdigest()
    share.calls[asked] += 1  # A program that asks twice wants two samples.
    key, steps = f"{asked}-{share.calls[asked]}", list[Step]()
    share.logs.append(steps)
    if request.config.seed is not None and (rollout or share.calls[asked] > 1):  # One seed would give one sample.
        seed = derive(request.config.seed, rollout, share.calls[asked])
        request = replace(request, config=replace(request.config, seed=seed))

    def record(reply: Completion) -> tuple[Step, Completion]:
        return step_of(lm, reply, "call", _shown(request), key=key), reply

    async def make() -> tuple[Step, Completion]:
        response = await send(request)
        kept = [part for part in response.message.parts if part.type in _PARTS]
        whole = json.dumps([[part.type, {name: getattr(part, name) for name in _PARTS[part.type][1]}] for part in kept])
        share.generated += response.usage.output_tokens or 0
        return record(replace(Prompt(turns=(), route="").completion(response, ()), ids=whole.encode()))

    step, reply = record(await share.get(key, make))
    steps.append(step)
    said = tuple(_PARTS[kind][0](**fields) for kind, fields in json.loads(reply.ids)) or (lm15.TextPart(""),)
    usage = lm15.Usage(input_tokens=reply.prompt_tokens, output_tokens=reply.completion_tokens)
    finish = "stop" if step.finish_reason == "stop" else "length"
    return lm15.Response(
        id=None, model=lm.model, message=lm15.Message("assistant", said), finish_reason=finish, usage=usage
    )


def _shown(request: lm15.Request) -> str:
    system = [request.system] if isinstance(request.system, str) else []
    texts = [message_of(message).text for message in request.messages]
    return "\n\n".join(system + texts)
