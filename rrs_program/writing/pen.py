"""Grow a transcript through a `dspy.LM`, one request at a time, inside the budget and the context."""

import asyncio
import logging
import re
from dataclasses import replace
from functools import partial
from hashlib import blake2b
from typing import Any

import dspy
from dspy import lm15
from dspy.adapters.base import Prompt
from dspy.clients.requests import build_request
from dspy.utils.exceptions import ContextWindowExceededError, LMInvalidRequestError

from rrs_program.engines import background
from rrs_program.engines.base import Completion, Engine
from rrs_program.engines.bridge import PROGRESS
from rrs_program.errors import ContextError
from rrs_program.tasks.formats import Format
from rrs_program.transcript import BREAK, END_THINK, Step, Transcript, Turn, split_thought
from rrs_program.writing.layouts import ChatLayout, RawLayout
from rrs_program.writing.replay import SHARE

# The room left for cues when the context limits the budget. It is fixed, so that a draft is the same for any wording.
_CUES = 256
_SAMPLING = (
    *("temperature", "top_p", "top_k", "min_p", "frequency_penalty", "presence_penalty", "repetition_penalty"),
    *("max_tokens", "reasoning_effort", "ignore_eos"),
)
_TOO_LONG = re.compile(
    r"context (length|window|size)|maximum (allowed|model) length|max_(completion_)?tokens.*too large"
)

# A cut-off phase is normal here and is reported in the result, so DSPy's advice about it would only mislead.
logging.getLogger("dspy.clients.lm").addFilter(lambda r: PROGRESS.get() is None or "truncated" not in r.getMessage())


def is_too_long(error: LMInvalidRequestError) -> bool:
    return isinstance(error, ContextWindowExceededError) or bool(_TOO_LONG.search(str(error)))


def sampling_of(options: dict[str, Any]) -> dict[str, Any]:
    """Those of an LM's options that change what it writes. The others may hold an address or a key."""
    return {name: options[name] for name in _SAMPLING if options.get(name) is not None}


def derive(*parts: Any) -> int:
    """A seed that depends on all the parts, and is the same in every process."""
    return int.from_bytes(blake2b(repr(parts).encode(), digest_size=4).digest()) >> 1


class Pen:
    """Writes one phase."""

    transcript: Transcript

    def __init__(
        self, lm: dspy.BaseLM, engine: Engine | None, config: dict[str, Any], phase: str, fork: int, round: int
    ):
        self.lm, self.engine, self.config = lm, engine, config
        self.phase, self.fork, self.round = phase, fork, round
        self.layout = RawLayout(engine.template, engine) if engine and engine.template else ChatLayout()
        self.steps: list[Step] = []
        self.text = ""
        """The phase's own text so far, thinking included."""
        self.out_of_room = False
        """Whether the context shortened or prevented a request."""
        self.cue = ""
        """What has been added to the transcript since the last request."""
        self._began_in_thought = False
        self._share = SHARE.get()
        if self._share:
            self._share.logs.append(self.steps)

    def open(self, turns: list[Turn], budget: int) -> None:
        """Start a transcript. Its budget shrinks to what the context leaves."""
        route = f"{derive(turns, self._option('rollout_id'), self.fork, self._share and self._share.replay.name):08x}"
        self.begin(self.layout.open(turns, route))
        if context := self.engine and self.engine.context:
            room = context - self.transcript.length
            if room < 16:
                raise ContextError(
                    f"the problem is too long: its prompt has {self.transcript.length} tokens, "
                    f"and the model's context holds {context}"
                )
            budget = min(budget, room - min(_CUES, room // 4))
        self.transcript = replace(self.transcript, budget=budget)

    def begin(self, cued: tuple[Transcript, str]) -> None:
        """Start the phase's own text afresh, after a cue."""
        self.add(cued)
        self.text, self._began_in_thought = "", self.transcript.in_thought

    def add(self, cued: tuple[Transcript, str]) -> None:
        self.transcript, cue = cued
        self.cue += cue

    @property
    def cut_off(self) -> bool:
        return not self.steps or self.steps[-1].finish_reason != "stop"

    @property
    def thought(self) -> str:
        return split_thought(self.text, self._began_in_thought)[0].replace(BREAK, "").strip()

    @property
    def reply(self) -> str:
        """The text after the thinking. A model that ends without closing its thought has answered inside it."""
        thought, reply, in_thought = split_thought(self.text, self._began_in_thought)
        ended = not self.cut_off and not self.transcript.stopped_on
        return (thought if in_thought and ended else reply).strip()

    async def write(self, until: int, stop: tuple[str, ...] = (), forced: bool = False) -> Completion | None:
        """Generate until the path has spent `until` tokens. None, and no request, if there is no room."""
        tokens = min(until - self.transcript.spent, self._option("max_tokens") or until)
        if (context := self.engine and self.engine.context) and tokens > context - self.transcript.length:
            tokens, self.out_of_room = context - self.transcript.length, True
        while tokens > 0:
            try:
                step, completion = await self._request(tokens, stop, forced)
            except LMInvalidRequestError as error:
                if not is_too_long(error):
                    raise
                # The endpoint did not say beforehand how much it holds.
                tokens, self.out_of_room = tokens // 2 if tokens >= 16 else 0, True
            else:
                self._last = self.transcript, self.text, completion
                self._take(step, completion)
                return completion
        return None

    async def write_to_marker(self, until: int, markers: tuple[str, ...]) -> None:
        """As `write`, but stop where the reply holds a marker. Inside thinking, a marker is only text."""
        raw = isinstance(self.layout, RawLayout)
        may_think = self.transcript.thinks or (isinstance(self.layout, RawLayout) and self.layout.template.can_think)
        if markers and may_think and not (self.engine and self.engine.reports_stops):
            # A stop inside the thinking would pass for the model's own end. So it writes on, and the reply is cut.
            # By chat turns, a thought that the template opened has no tag until it closes.
            if await self.write(until) and (raw or not self.cut_off or END_THINK in self.text):
                reply = split_thought(self.text, self._began_in_thought)[1]
                if found := [reply.index(marker) for marker in markers if marker in reply]:
                    self._cut(len(self.steps[-1].text) - len(reply) + min(found))
            return
        while await self.write(until, markers) and self.transcript.in_thought and self.transcript.stopped_on:
            self.text += self.transcript.stopped_on
            self.cue += self.transcript.stopped_on  # So that the steps, end to end, still spell the transcript.

    async def force(self, form: Format, until: int) -> str:
        """Close any thought and have the model give its answer at once. Returns that; "" if there is no room."""
        before, raw = self.transcript, isinstance(self.layout, RawLayout)
        self.begin(self.layout.force(before, form.lead, form.demand))
        completion = await self.write(until, form.stop if raw else (), forced=True)
        if completion is None:
            self.transcript = before
            return ""
        return form.lead + completion.text if raw else self.reply or self.thought

    def recall(self, text: str) -> None:
        """Put text into the transcript as if the model had written it."""
        if isinstance(self.layout, RawLayout):
            self.add(self.layout.force(self.transcript, self.layout.template.quote(text), ""))
        else:
            self.transcript = self.layout.append(
                self.transcript, Completion(text, prompt_tokens=self.transcript.length)
            )

    def say(self, text: str) -> None:
        """Put words into the model's mouth, in the middle of its text."""
        assert isinstance(self.layout, RawLayout)
        self.text += text
        self.add(self.layout.insert(self.transcript, text, split_thought(self.text, self._began_in_thought)[2]))

    def shorten(self, characters: int) -> None:
        """Take back the last request's text beyond so many characters."""
        assert isinstance(self.layout, RawLayout)
        self.transcript, self.text, completion = self._last
        kept, step = self.layout.shorten(completion, characters), self.steps.pop()
        self._take(replace(step, text=kept.text, completion_tokens=kept.completion_tokens, finish_reason="stop"), kept)

    def _cut(self, characters: int) -> None:
        """As `shorten`, for an engine that takes text. The tokens that are dropped still count as spent."""
        self.transcript, self.text, completion = self._last
        kept = replace(completion, text=completion.text[:characters], finish_reason="stop")
        self._take(replace(self.steps.pop(), text=kept.text, finish_reason="stop"), kept)

    def _take(self, step: Step, completion: Completion) -> None:
        self.steps.append(step)
        self.cue = ""
        self.text = self.text + completion.text if isinstance(self.layout, RawLayout) else completion.text
        thought, _, in_thought = split_thought(self.text, self._began_in_thought)
        self.transcript = replace(
            self.layout.append(self.transcript, completion),
            spent=self.transcript.spent + completion.completion_tokens,
            # The last token generated was never fed back to the model.
            reusable=completion.prompt_tokens + completion.completion_tokens - 1,
            thinks=self.transcript.thinks or bool(thought) or in_thought,
            in_thought=in_thought,
        )

    def _option(self, name: str) -> Any:
        return self.config.get(name, self.lm.kwargs.get(name))

    async def _request(self, tokens: int, stop: tuple[str, ...], forced: bool) -> tuple[Step, Completion]:
        label = (self._option("rollout_id"), self.phase, self.fork, self.round, len(self.steps))
        key = self._key(label, tokens, stop) if self._share else ""

        def record(completion: Completion) -> tuple[Step, Completion]:
            return Step(
                phase=self.phase,
                cue=self.cue,
                text=completion.text,
                prompt_tokens=completion.prompt_tokens,
                cached_tokens=completion.cached_tokens,
                completion_tokens=completion.completion_tokens,
                finish_reason=completion.finish_reason or "aborted",
                forced=forced,
                fork=self.fork,
                round=self.round,
                reusable_tokens=self.transcript.reusable,
                key=key if completion.finish_reason else "",
            ), completion

        async def send() -> tuple[Step, Completion]:
            token = PROGRESS.set(progress := [Completion()])
            try:
                completion = self.layout.completion(await self._call(label, tokens, stop), self.transcript, stop)
            except asyncio.CancelledError:
                self.steps.append(record(replace(progress[0], finish_reason=None))[0])
                raise
            finally:
                PROGRESS.reset(token)
            if self._share:
                self._share.generated += completion.completion_tokens
            return record(completion)

        return record(await self._share.replay.get(key, send)) if self._share else await send()

    def _key(self, label: tuple[Any, ...], tokens: int, stop: tuple[str, ...]) -> str:
        sampling = sampling_of(self.lm.kwargs | self.config)
        model = self.lm.model + (self.engine.variation if self.engine else "")
        digest = blake2b(repr((model, label, tokens, stop, sampling)).encode(), digest_size=12)
        digest.update(self.transcript.ids or (self.transcript.text or repr(self.transcript.turns)).encode())
        return digest.hexdigest()

    async def _call(self, label: tuple[Any, ...], tokens: int, stop: tuple[str, ...]) -> lm15.Response:
        turns, extensions = self.layout.messages(self.transcript)
        messages = [lm15.Message(role, (lm15.TextPart(text),)) for role, text in turns if role != "system"]
        system = turns[0].text if turns[0].role == "system" else None
        options = self.config | {"max_tokens": tokens}
        if (seed := self._option("seed")) is not None:
            options["seed"] = derive(seed, *label)
        request = build_request(self.lm, Prompt(messages, system), options)
        sends_stop = extensions or (stop and "stop" in self.lm.supported_params)
        config = replace(
            request.config,
            stop=(*request.config.stop, *(stop if sends_stop else ())),
            extensions=(request.config.extensions or {}) | extensions or None,
        )
        request = replace(request, config=config)
        # Forks send the same text, and DSPy's cache must not hand them one sample.
        rollout = f"{label[0]}/{self.fork}" if self.fork else label[0]
        call = {"rollout_id": rollout, "cache": self.config.get("cache")}
        if isinstance(self.lm.engine, str) or self.lm.async_engine:
            return await self.lm.acall(request, **call)
        with dspy.context(send_stream=None):
            return await background.in_thread(partial(self.lm, request, **call))
