"""Pass a phase's text on to `dspy.streamify`."""

from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Any, Self, TypeVar

import anyio.from_thread
import dspy
from dspy.streaming import StatusMessage, StreamResponse

from rrs_program import background
from rrs_program.writing.early_exit import PAUSE
from rrs_program.writing.generation import Generation

T = TypeVar("T")
WINNER = "answer"
"""An output of the revision. Its listener hears the answer that wins, whichever phase gave it."""
_STATUS = {
    "initial": "Drafting...",
    "critique": "Criticising the answer...",
    "revise": "Revising the answer...",
    "rewind": "Repairing the answer...",
    "repair": "Repairing the answer...",
}


@dataclass
class PhaseStatus(StatusMessage):
    """A phase has begun."""

    phase: str
    fork: int
    round: int

    @classmethod
    def of(cls, phase: str, fork: int = 0, round: int = 0) -> Self:
        return cls(_STATUS[phase], phase, fork, round)


def wait(coroutine: Coroutine[Any, Any, T]) -> T:
    """Run a coroutine for a synchronous caller."""
    if dspy.settings.send_stream is None:
        return background.run(coroutine)
    return anyio.from_thread.run(lambda: coroutine)  # The stream belongs to the loop that `streamify` runs on.


class _Relay:
    """Stands in for DSPy's stream during one phase."""

    def __init__(self, predictor: dspy.Predict, generation: Generation):
        self.stream, self.generation = dspy.settings.send_stream, generation
        self.listened = bool(dspy.settings.stream_listeners)
        self.listeners = [listener for listener in dspy.settings.stream_listeners if listener.predict is predictor]
        self.listeners = [listener for listener in self.listeners if listener.signature_field_name != WINNER]
        self.body = next(iter(predictor.signature.output_fields))
        self._resumed = 0
        is_fresh_draft = generation.phase == "initial" and generation.position.fork > 0
        self._is_heard = generation.candidate.in_foreground and not is_fresh_draft

    async def send(self, item: Any) -> None:
        if not isinstance(item, dict):
            await self.stream.send(item)
            return
        position = self.generation.position
        cue = self.generation.prompt.added
        if not self.listened:
            findings = self.generation.candidate.remarks if position.phase in ("rewind", "repair") else ()
            item.update(position._asdict(), cue=cue, findings=findings, foreground=self._is_heard)
            await self.stream.send(item)
            return
        delta = item.choices[0].delta  # type: ignore[attr-defined]
        text = delta.get("content") or delta.get("reasoning_content")
        if not text:
            return
        if cue == PAUSE and self._resumed != position.step:
            self._resumed = position.step
            text = PAUSE + text  # A stop string is not streamed.
        await self.tell(self.body, text, last=False)

    async def tell(self, field: str, text: str, last: bool) -> None:
        # Listeners look for an adapter's field markers, which a transcript does not have. So they are told directly.
        for listener in self.listeners:
            if listener.signature_field_name == field and self._is_heard:
                await self.stream.send(StreamResponse(listener.predict_name, field, text, last))


@asynccontextmanager
async def relayed(predictor: dspy.Predict, generation: Generation, outputs: dict[str, str]) -> AsyncIterator[None]:
    """Label each chunk with its phase and fork. `outputs`, filled inside the block, go to their listeners."""
    if dspy.settings.send_stream is None:
        yield
        return
    relay = _Relay(predictor, generation)
    if relay.listened and generation.candidate.in_foreground:  # With no listener, each chunk names its phase.
        phase, fork, round, _ = generation.position
        await relay.stream.send(PhaseStatus.of(phase, fork, round))
    is_heard = relay.listeners or not relay.listened  # A request that has streamed cannot be retried.
    with dspy.context(send_stream=relay if is_heard else None, caller_predict=predictor):
        yield
    for field, text in outputs.items():
        await relay.tell(field, "" if field == relay.body else text, last=True)
