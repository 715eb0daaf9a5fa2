"""Pass a phase's text on to `dspy.streamify`."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import dspy
from dspy.streaming import StreamResponse

from rrs_program.writing.pen import Pen


class _Relay:
    """Stands in for DSPy's stream during one phase."""

    def __init__(self, predictor: dspy.Predict, pen: Pen):
        self.stream, self.pen = dspy.settings.send_stream, pen
        self.listened = bool(dspy.settings.stream_listeners)
        self.listeners = [listener for listener in dspy.settings.stream_listeners if listener.predict is predictor]
        self.body = next(iter(predictor.signature.output_fields))

    async def send(self, item: Any) -> None:
        if not isinstance(item, dict):
            await self.stream.send(item)
        elif not self.listened:
            item.update(phase=self.pen.phase, fork=self.pen.fork, round=self.pen.round, step=len(self.pen.steps))
            item.update(cue=self.pen.cue)
            await self.stream.send(item)
        elif text := item.choices[0].delta.get("content") or item.choices[0].delta.get("reasoning_content"):  # type: ignore[attr-defined]
            await self.tell(self.body, text, last=False)

    async def tell(self, field: str, text: str, last: bool) -> None:
        # Listeners look for an adapter's field markers, which a transcript does not have. So they are told directly.
        for listener in self.listeners:
            if listener.signature_field_name == field and self.pen.fork == 0:
                await self.stream.send(StreamResponse(listener.predict_name, field, text, last))


@asynccontextmanager
async def relayed(predictor: dspy.Predict, pen: Pen, outputs: dict[str, str]) -> AsyncIterator[None]:
    """Label each chunk with its phase and fork. `outputs`, filled inside the block, go to their listeners."""
    if dspy.settings.send_stream is None:
        yield
        return
    relay = _Relay(predictor, pen)
    with dspy.context(send_stream=relay, caller_predict=predictor):
        yield
    for field, text in outputs.items():
        await relay.tell(field, "" if field == relay.body else text, last=True)
