"""The ways to answer a case. All but `refine` share its draft."""

import asyncio
from contextlib import suppress
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError
from pydantic_core import to_jsonable_python

from experiments.rules.cases import Case
from rrs_program import RRSModule
from rrs_program.strategies import draft_only

Reply = dict[str, Any]


def module_for(method: str, case: Case) -> RRSModule:
    kind, _, drafts = method.partition("-")
    more_drafts = {"when": "unsure", "min_confidence": 1, "evidence": ["draft"] * (int(drafts or 1) - 1)}
    options = {
        "draft": {"strategy": draft_only},
        "rules": {"rules": case.rules},
        "picked": {"rules": "auto"},
        "resample": {"rules": case.rules, **more_drafts},
        "vote": {"vote_on": "answerable", **more_drafts},
    }
    return RRSModule(case.signature, budget=case.budget, on_fail="best", **options[kind])


async def answer(method: str, case: Case) -> Reply:
    if method == "refine":
        return await asyncio.to_thread(refine, case)
    prediction = await module_for(method, case).acall(**case.inputs)
    reflection = prediction.reflection
    first_draft = [step for step in reflection.steps if step.phase == "initial" and not step.fork]
    return {
        "outputs": outputs_of(prediction, case) if reflection.answered else None,
        "passed": reflection.passed,
        "draft_passed": all(reflection.initial_checks.values()),
        "tokens": reflection.tokens,
        "draft_tokens": sum(step.completion_tokens for step in first_draft),
        "reflection": reflection.toDict(),
    }


def outputs_of(prediction: dspy.Prediction, case: Case) -> dict[str, Any]:
    return dict(to_jsonable_python({name: prediction[name] for name in case.signature.output_fields}))


def refine(case: Case) -> Reply:
    """`dspy.Refine` with the same rules, and one repair: its advice, and a second attempt."""
    attempts: list[tuple[bool, int]] = []

    def spent() -> int:
        return sum(total["completion_tokens"] for total in usage.get_total_tokens().values())

    def holds_to_the_rules(inputs: dict[str, Any], prediction: dspy.Prediction) -> float:
        results = [rule(inputs, prediction) for rule in case.rules]
        passed = all(result[0] if isinstance(result, tuple) else result for result in results)
        attempts.append((passed, spent()))
        return float(passed)

    program = dspy.Refine(dspy.Predict(case.signature), N=2, reward_fn=holds_to_the_rules, threshold=1.0)
    prediction = None
    lm = dspy.settings.lm.copy(max_tokens=case.budget)
    with dspy.context(lm=lm), dspy.track_usage() as usage, suppress(AdapterParseError):
        prediction = program(**case.inputs)
    draft_passed, draft_tokens = attempts[0] if attempts else (False, spent())
    return {
        "outputs": None if prediction is None else outputs_of(prediction, case),
        "passed": any(passed for passed, _ in attempts),
        "draft_passed": draft_passed,
        "tokens": spent(),
        "draft_tokens": draft_tokens,
    }
