"""A check of an answer that needs no gold answer."""

import inspect
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import dspy

from rrs_program.engines import background
from rrs_program.tasks.formats import Values

Verifier = Callable[[Values, dspy.Prediction], Any]


@dataclass(frozen=True)
class Check:
    """A verifier's result."""

    passed: bool
    feedback: str = ""
    """Shown to the critic."""
    behaviour: Hashable | None = None
    """If given, the join takes answers that behave alike as the same answer, as with programs and their tests."""

    def __bool__(self) -> bool:
        return bool(self.passed)


async def verify(verifier: Verifier, inputs: Values, outputs: Values | None) -> Check:
    if outputs is None:
        return Check(False)
    result = await background.in_thread(verifier, dict(inputs), dspy.Prediction(**outputs))
    result = await result if inspect.isawaitable(result) else result
    return result if isinstance(result, Check) else Check(bool(result))
