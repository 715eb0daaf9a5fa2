"""A check of an answer that needs no gold answer."""

import asyncio
import copy
import inspect
import math
import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import partial
from numbers import Real
from typing import Any

import dspy

from rrs_program import background
from rrs_program.errors import InputError
from rrs_program.tasks.formats import Values

Verifier = Callable[[Values, dspy.Prediction], Any]
FULL_SCORE = 1.0
"""What a score must reach to pass, unless a threshold is given. DSPy's metrics take it for full marks."""


class VerifierTimeout(Exception):
    """The verifier was still running at its time limit."""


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
    at: Sequence[str] = ()
    """The parts of the answer that are at fault, as dotted paths such as `lines.2`. A repair keeps the others."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "at", (self.at,) if isinstance(self.at, str) else tuple(self.at))
        passed = _plain(self.passed)
        if passed is not None:
            if not isinstance(passed, re.Match) and not (isinstance(passed, int) and passed in (0, 1)):
                raise InputError(f"a verifier's `passed` must be True or False, not {passed!r:.80}")
            object.__setattr__(self, "passed", bool(passed))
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


async def verify(
    verifier: Verifier,
    inputs: Values,
    outputs: Values | None,
    threshold: float | None = None,
    seconds: float | None = None,
) -> Check:
    """The verifier gets copies, so it can change neither the inputs nor the answer."""
    if outputs is None:
        return Check(False)
    try:
        async with asyncio.timeout(seconds) as clock:
            result = await asyncio.wrap_future(background.abandonable(partial(_on_copies, verifier, inputs, outputs)))
            if inspect.isawaitable(result):
                result = await result
    except TimeoutError:
        if clock.expired():
            raise VerifierTimeout(f"the verifier was still running after {seconds:g} s") from None
        raise
    check = _as_check(result)
    return check if check.score is None else replace(check, passed=check.passes(threshold))


def copied(value: Any) -> Any:
    """A deep copy. What cannot be copied, such as a connection, is shared."""
    try:
        return copy.deepcopy(value)
    except Exception:
        if type(value) is dict:
            return {key: copied(member) for key, member in value.items()}
        if type(value) in (list, tuple):
            return type(value)(map(copied, value))
        return value


def _on_copies(verifier: Verifier, inputs: Values, outputs: Values) -> Any:
    with dspy.context(send_stream=None):  # What a judge writes is no part of the answer.
        return verifier(copied(inputs), dspy.Prediction(**copied(outputs)))


def _as_check(result: Any) -> Check:
    if isinstance(result, Check):
        return result
    if isinstance(result, dspy.Prediction | Mapping):
        return _from_members(result)
    if isinstance(result, tuple) and len(result) == 2:
        verdict, remark = _plain(result[0]), _plain(result[1])
        is_remark = not isinstance(remark, Real | Decimal | Check)  # Two verdicts are no verdict and its feedback.
        if verdict is False or is_remark:
            return _from_verdict(verdict, remark, result)
    return _from_verdict(_plain(result), None, result)


def _from_members(result: Any) -> Check:
    if "passed" in result:
        passed = False if result["passed"] is None else result["passed"]
        return Check(passed, str(result.get("feedback") or ""), score=result.get("score"))
    if "score" not in result:
        names = ", ".join(map(str, result.keys())) or "nothing"
        raise InputError(f"the verifier's result has no `passed` and no `score`, only: {names}")
    score, feedback = _plain(result["score"]), str(result.get("feedback") or "")
    return Check(score, feedback) if isinstance(score, bool) else Check(feedback=feedback, score=score)


def _from_verdict(verdict: Any, remark: Any, result: Any) -> Check:
    feedback = "" if remark is None else str(remark)
    if verdict is None or isinstance(verdict, bool | re.Match):
        return Check(bool(verdict), feedback)
    if isinstance(verdict, Real | Decimal):
        return Check(feedback=feedback, score=float(verdict))
    raise InputError(
        f"the verifier returned {result!r:.80}, which could mean a pass or a failure: "
        "return a bool, a score, or Check(passed, feedback)"
    )


def _plain(value: Any) -> Any:
    """Python's own number or bool, for one of numpy's or a tensor of one element."""
    return value.item() if hasattr(value, "item") and math.prod(getattr(value, "shape", (0,))) == 1 else value
