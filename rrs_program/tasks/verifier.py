"""A check of an answer that needs no gold answer."""

import inspect
import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, replace
from decimal import Decimal
from numbers import Real
from typing import Any

import dspy

from rrs_program.engines import background
from rrs_program.errors import InputError
from rrs_program.tasks.formats import Values

Verifier = Callable[[Values, dspy.Prediction], Any]
FULL_SCORE = 1.0
"""What a score must reach to pass, unless a threshold is given. DSPy's metrics take it for full marks."""


@dataclass(frozen=True)
class Check:
    """A verifier's result."""

    passed: bool | None = None
    """If left out, whether the score reaches the module's threshold."""
    feedback: str = ""
    """Shown to the critic."""
    behaviour: Hashable | None = None
    """If given, the join takes answers that behave alike as the same answer, as with programs and their tests."""
    score: float | None = None
    """Higher is better. NaN counts as no score."""

    def __post_init__(self) -> None:
        if self.score is not None:
            try:
                score = float(_plain(self.score))
            except (TypeError, ValueError):
                raise InputError(f"a verifier's score must be one number, not {self.score!r}") from None
            object.__setattr__(self, "score", None if math.isnan(score) else score)

    def __bool__(self) -> bool:
        return self.passes(None)

    def passes(self, threshold: float | None) -> bool:
        if self.passed is None and self.score is not None:
            return self.score >= (FULL_SCORE if threshold is None else threshold)
        return bool(self.passed)


async def verify(verifier: Verifier, inputs: Values, outputs: Values | None, threshold: float | None = None) -> Check:
    if outputs is None:
        return Check(False)
    result = await background.in_thread(verifier, dict(inputs), dspy.Prediction(**outputs))
    check = _as_check(await result if inspect.isawaitable(result) else result)
    return check if check.score is None else replace(check, passed=check.passes(threshold))


def _as_check(result: Any) -> Check:
    if isinstance(result, Check):
        return result
    if isinstance(result, dspy.Prediction) and "score" not in result:
        raise InputError(f"the verifier's Prediction has no `score`, only: {', '.join(result.keys()) or 'nothing'}")
    if isinstance(result, dspy.Prediction | Mapping) and "score" in result:
        score, feedback = _plain(result["score"]), str(result.get("feedback") or "")
        return Check(score, feedback) if isinstance(score, bool) else Check(feedback=feedback, score=score)
    if isinstance(result, Mapping) and "passed" in result:
        return Check(bool(result["passed"]), str(result.get("feedback") or ""))
    feedback = ""
    if isinstance(result, tuple) and len(result) == 2:
        verdict, remark = _plain(result[0]), result[1]
        if isinstance(remark, str) or isinstance(verdict, bool) or (isinstance(verdict, Real) and remark is None):
            result, feedback = verdict, "" if remark is None else str(remark)
    result = _plain(result)
    if isinstance(result, Real | Decimal) and not isinstance(result, bool):
        return Check(feedback=feedback, score=float(result))
    return Check(bool(result), feedback)


def _plain(value: Any) -> Any:
    """Python's own number or bool, for one of numpy's or a tensor of one element."""
    return value.item() if hasattr(value, "item") and math.prod(getattr(value, "shape", (0,))) == 1 else value
