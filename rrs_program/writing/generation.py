"""The requests of one phase, inside its budget and its model's context."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from dspy.utils.exceptions import LMInvalidRequestError

from rrs_program.engines.base import FILTERED, TAIL, Completion, Logprobs
from rrs_program.engines.bridge import PROGRESS, WATCH
from rrs_program.engines.client import Client, Position, is_too_long
from rrs_program.engines.constraint import Constraint
from rrs_program.engines.steering import HALTED, HALTS, Steering
from rrs_program.errors import ContextError
from rrs_program.transcript import Step, excerpt, split_thought
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.offences import watched_rules
from rrs_program.writing.replay import current_share
from rrs_program.writing.steps import step_of

logger = logging.getLogger(__name__)


class Generation:
    """Lives only while its phase runs. Each request moves `prompt` and `budget` on."""

    def __init__(self, phase: str, client: Client, candidate: Candidate):
        self.phase = phase
        client = client.reading(candidate.transcript)
        self.client = client
        self.candidate = candidate
        self.steps: list[Step] = []
        self._logprobs: list[Logprobs] = []
        self.out_of_room = False
        """Whether the context shortened or prevented a request."""
        self.refusal = ""
        """Why a provider turned a request down. There is a draft by then, and it stands."""
        self.barred: frozenset[int] = frozenset()
        """The tokens that the next requests may not draw."""
        self.halts: Callable[[str], bool] | None = None
        """Whether a reply that has come so far is to be halted."""
        self._share = current_share()
        candidate.log.append(self.steps)
        candidate.call.log.append(self.steps)
        if self._share:
            self._share.logs.append(self.steps)

        transcript, budget = candidate.transcript, candidate.budget
        prompt = client.prompt(transcript, candidate.fork, self._share and self._share.replay.name)
        if client.context and not transcript.prompts:  # The first model to write sets the path's budget.
            if client.context - prompt.length < 16:
                raise ContextError(
                    f"the problem is too long: its prompt has {prompt.length} tokens, "
                    f"and the model's context holds {client.context}"
                )
            budget = budget.within(client.context - prompt.length)
        self.prompt = prompt.up_to_date(transcript)
        if candidate.tool_reply:  # It is still the same critique, with the same share.
            self.budget = budget.reserving(0)
        else:
            self.budget = budget.for_phase(phase, candidate.round)

    @property
    def position(self) -> Position:
        return Position(self.phase, self.candidate.fork, self.candidate.round, len(self.steps))

    @property
    def logprobs(self) -> Logprobs:
        """Of the phase's last tokens."""
        return tuple(pair for request in self._logprobs for pair in request)[-TAIL:]

    @property
    def was_halted(self) -> bool:
        return bool(self.steps) and self.steps[-1].finish_reason == HALTED

    @property
    def was_filtered(self) -> bool:
        return bool(self.steps) and self.steps[-1].finish_reason == FILTERED

    def forget_logprobs(self) -> None:
        """For a last request whose text is no part of the solution."""
        self._logprobs[-1] = ()

    async def write(
        self,
        stop: tuple[str, ...] = (),
        limit: int = 0,
        forced: bool = False,
        constraint: Constraint | None = None,
        greedy: bool = False,
    ) -> Completion | None:
        """Generate what the budget has left, or at most `limit`. None, and no request, if there is no room."""
        if self.was_halted or self.was_filtered:
            return None
        tokens = min([self.budget.left, *filter(None, (limit, self.client.options.get("max_tokens")))])
        if self.client.context and self.prompt.length + tokens > self.client.context:
            tokens = self.client.context - self.prompt.length
            self.out_of_room = True
        while tokens >= self.client.least_tokens:
            try:
                step, completion = await self._request(tokens, stop, forced, constraint, greedy)
            except LMInvalidRequestError as error:
                if not is_too_long(error):
                    if not ((self.steps or self.candidate.transcript.prompts) and self.client.was_refused(error)):
                        raise
                    self.refusal = excerpt(" ".join(str(error).split()), 400)
                    logger.warning("A request after the draft was refused: %s", self.refusal)
                    return None
                # The endpoint did not say beforehand how much it holds.
                self.out_of_room = True
                if tokens < 16:
                    return None
                tokens //= 2
            else:
                self._last = self.prompt, completion
                self._take(step, completion)
                return completion
        return None

    async def write_to_marker(self, markers: tuple[str, ...]) -> None:
        """As `write`, but stop where the reply holds a marker. Inside thinking, a marker is only text."""
        if markers and self.prompt.hides_stops:  # So it writes on, and the tokens that are dropped count as spent.
            completion = await self.write()
            overrun = self.prompt.overrun(markers)
            if completion and overrun:
                self._take_instead(replace(completion, text=completion.text[:-overrun]))
            return
        while await self.write(markers) and self.prompt.in_thought and self.prompt.stopped_on:
            self.prompt = self.prompt.past_stop()

    def say(self, text: str) -> None:
        """Put words into the middle of the model's text."""
        self.prompt = self.prompt.saying(text)

    def shorten(self, characters: int) -> None:
        """Take back the last request's text beyond so many characters."""
        self._take_instead(self.prompt.shortened(self._last[1], characters))

    def _take_instead(self, kept: Completion) -> None:
        step, _ = self.steps.pop(), self._logprobs.pop()
        self.prompt, self.budget = self._last[0], self.budget.after(-step.completion_tokens)
        step = replace(step, text=kept.text, completion_tokens=kept.completion_tokens, finish_reason="stop")
        self._take(step, replace(kept, finish_reason="stop"))

    def _take(self, step: Step, completion: Completion) -> None:
        self.steps.append(step)
        self._logprobs.append(completion.logprobs)
        self.prompt, self.budget = self.prompt.continued(completion), self.budget.after(completion.completion_tokens)

    def _steering(self) -> Steering:
        barred = tuple(sorted(self.barred))
        prompt, halts = self.prompt, self.halts
        if halts is None:
            return Steering(barred)

        def halts_at(text: str) -> bool:
            thought, reply, _ = split_thought(prompt.written + text, prompt.began_in_thought)
            may_be_thought = prompt.can_be_probed and not thought  # Some models write only the closing mark.
            return not may_be_thought and halts(reply)

        return Steering(barred, halts_at, repr(list(watched_rules(self.candidate.call.rules).values())))

    async def _request(
        self, tokens: int, stop: tuple[str, ...], forced: bool, constraint: Constraint | None, greedy: bool
    ) -> tuple[Step, Completion]:
        prompt, position, lm = self.prompt, self.position, self.client.lm
        steering = self._steering()
        key = self.client.key(prompt, position, tokens, stop, constraint, steering) if self._share else ""

        def record(completion: Completion) -> tuple[Step, Completion]:
            step = step_of(
                lm,
                completion,
                self.phase,
                prompt.added,
                forced=forced,
                fork=position.fork,
                round=position.round,
                reusable_tokens=prompt.reusable,
                key=key if completion.finish_reason else "",
            )
            return step, completion

        async def send() -> tuple[Step, Completion]:
            call = self.candidate.call
            progress = [Completion()]
            token = PROGRESS.set(progress)
            watching = WATCH.set(partial(call.watch, self) if call.watch and call.live else None)
            halting = HALTS.set(steering.halts)
            options = {"needs_logprobs": call.needs_logprobs, "greedy": greedy}
            try:
                completion = await self.client.complete(
                    prompt, position, tokens, stop, constraint, steering=steering, **options
                )
            except asyncio.CancelledError:
                self.steps.append(record(replace(progress[0], finish_reason=None))[0])
                raise
            finally:
                PROGRESS.reset(token)
                WATCH.reset(watching)
                HALTS.reset(halting)
            if call.watch:
                call.watch(self, completion.text)
            if self._share:
                self._share.generated += completion.completion_tokens
            return record(completion)

        if self._share:
            return record(await self._share.get(key, send))
        return await send()
