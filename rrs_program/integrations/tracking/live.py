"""A trace for each call of a module, as it ends."""

import time
from collections.abc import Callable
from typing import Any

from dspy.utils.callback import BaseCallback

from rrs_program.integrations.tracking.traces import Assessment, Trace
from rrs_program.module import RRSModule
from rrs_program.tasks.values import plain
from rrs_program.transcript import inputs_text, text_or_json
from rrs_program.writing.moves import moves_of


class Cycles(BaseCallback):
    def __init__(self, write: Callable[[Trace], None]):
        self._write = write
        self._running: dict[str, tuple[str, float]] = {}

    def on_module_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if isinstance(instance, RRSModule):
            given = {name: value for name, value in inputs["kwargs"].items() if name in instance.task.inputs}
            self._running[call_id] = inputs_text(plain(given)), time.monotonic()

    def on_module_end(self, call_id: str, outputs: Any, exception: BaseException | None = None) -> None:
        if call_id not in self._running:
            return
        question, start = self._running.pop(call_id)
        seconds = time.monotonic() - start
        if exception:
            self._write(Trace("rrs", question, "", (), seconds, error=type(exception).__name__))
            return
        reflection = outputs.reflection
        checks = {name: check for name, check in reflection.checks.items() if check.passed is not None}
        trace = Trace(
            name="rrs",
            question=question,
            answer=text_or_json(plain(reflection.answer)),
            moves=moves_of(reflection.steps),
            seconds=seconds,
            about={"why": reflection.stopped, "confidence": reflection.confidence},
            tags={"changed": str(reflection.changed).lower()},
            assessments=[Assessment(f"rule: {name}", check.passed, check.feedback) for name, check in checks.items()],
        )
        self._write(trace)
