"""Run the rules that are code on an answer, and make one verdict of several."""

from collections.abc import Mapping
from dataclasses import replace
from statistics import fmean
from typing import Any

import dspy

from rrs_program.rules.book import AnyRule
from rrs_program.rules.judged import Judged
from rrs_program.rules.rule import Rule
from rrs_program.settings import Settings
from rrs_program.tasks import Check, Values, verify
from rrs_program.tasks.verifier import VerifierTimeout

Checks = Mapping[str, Check]


async def check_code(rules: Mapping[str, AnyRule], inputs: Values, values: Values | None, settings: Settings) -> Checks:
    """One after another, since the user's functions may share a connection."""
    checks = {}
    for name, rule in rules.items():
        if values is None:
            checks[name] = Check(False, "There is no answer to check.")
        elif not isinstance(rule, Judged):
            checks[name] = await _check(rule, inputs, values, settings)
    return checks


async def _check(rule: Any, inputs: Values, values: Values, settings: Settings) -> Check:
    read: list[str] = []

    def on_copies(inputs: Values, prediction: dspy.Prediction) -> Any:
        if isinstance(rule, Rule):
            return rule.check(inputs, dict(prediction.items()), rule.on or "")
        shown = rule.view(prediction._store)
        if shown is None:
            return True
        prediction._store = _Noting(shown, read, rule.absent)
        return rule(inputs, prediction)

    seconds = settings.verifier_timeout
    try:
        check = await verify(on_copies, inputs, values, settings.threshold, seconds)
    except _AboutAnother:
        return Check(True)
    except VerifierTimeout:  # Often the answer's own fault, as with a query that never ends.
        return Check(False, f"The check was still running after {seconds:g} s.")
    return replace(check, passed=bool(check), at=check.at or tuple(dict.fromkeys(read)))


class _AboutAnother(BaseException):
    """A function has read an output that belongs to another predictor, or to an agent's last turn."""


class _Noting(dict[str, Any]):
    """Notes the outputs that a function reads. Those that it does not read cannot be at fault."""

    def __init__(self, outputs: Values, read: list[str], absent: frozenset[str]):
        super().__init__(outputs)
        self._read = read
        self._absent = absent

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or name in self._absent

    def __missing__(self, name: str) -> Any:
        if name in self._absent:
            raise _AboutAnother
        raise KeyError(name)

    def __getitem__(self, name: str) -> Any:
        value = super().__getitem__(name)
        self._read.append(name)
        return value

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if super().__contains__(name) else default

    def items(self) -> Any:
        self._read.extend(self)
        return super().items()


def combined(checks: Checks, rules: Mapping[str, AnyRule]) -> Check:
    """A sentence that could not be judged fails nothing. The score is the mean of those that functions gave."""
    broken = {name: check for name, check in checks.items() if check.passed is False}
    feedback = " ".join(dict.fromkeys(finding(name, check) for name, check in broken.items()))
    own = [check for name, check in checks.items() if not isinstance(rules.get(name), Judged)]
    scores = [check.score for check in own if check.score is not None]
    behaviour = next((check.behaviour for check in own if check.behaviour is not None), None)
    return Check(not broken, feedback, behaviour, fmean(scores) if scores else None)


def finding(name: str, check: Check) -> str:
    """A function that gives no feedback has only its name to tell."""
    return check.feedback or f'It fails the check "{name.replace("_", " ")}".'
