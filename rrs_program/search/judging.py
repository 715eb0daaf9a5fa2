"""Judge the rules that are sentences. All their probes are forked at once."""

import asyncio
from typing import NamedTuple

from dspy.utils.exceptions import LMError

from rrs_program.rules.judged import Judged, Screened, affirmed
from rrs_program.search.phases import Phases
from rrs_program.settings import Settings
from rrs_program.tasks import Check
from rrs_program.transcript import evolve
from rrs_program.writing.budget import Budget
from rrs_program.writing.call import Call
from rrs_program.writing.candidate import Candidate
from rrs_program.writing.replay import current_share

_DECLINES = "The answer says that it cannot be given, and makes nothing up."
_MOST_TOKENS = 512
"""For one probe. Only a chat model that thinks first takes more than a few."""


class Verdict(NamedTuple):
    check: Check
    is_excused: bool = False
    """Whether the inputs break the rule, and the answer says so. Then there is nothing to mend."""


class Judge:
    def __init__(self, phases: Phases):
        self._phases = phases
        self._of_inputs: dict[str, float | None] = {}

    async def judged(self, candidate: Candidate) -> Candidate:
        rules = {name: rule for name, rule in candidate.call.rules.items() if isinstance(rule, Judged)}
        if not rules or not candidate.answered:
            return candidate
        each = share_of(candidate, 2 * len(rules))
        async with asyncio.TaskGroup() as group:
            tasks = {name: group.create_task(self._verdict(each, rule)) for name, rule in rules.items()}
        verdicts = {name: task.result() for name, task in tasks.items()}
        excused = frozenset(name for name, verdict in verdicts.items() if verdict.is_excused)
        checks = {name: verdict.check for name, verdict in verdicts.items()}
        return evolve(candidate.with_checks({**candidate.checks, **checks}), excused=excused)

    async def of_inputs(self, candidate: Candidate, statement: str) -> float | None:
        """Forked before the draft. A model that has seen an answer takes the question for answerable."""
        if self._of_inputs.get(statement) is None:
            self._of_inputs[statement] = await self._ask(candidate, statement, sees_answer=False)
        return self._of_inputs[statement]

    async def _chance(self, candidate: Candidate, statement: str, *, sees_answer: bool) -> float | None:
        """Of a rule's own words, which may be negated."""
        opposite = affirmed(statement)
        if sees_answer:
            chance = await self._ask(candidate, opposite or statement, sees_answer=True)
        else:
            chance = await self.of_inputs(candidate, opposite or statement)
        return 1 - chance if opposite and chance is not None else chance

    async def _verdict(self, candidate: Candidate, rule: Judged) -> Verdict:
        doubt = rule.screen(candidate.values or {}) if isinstance(rule, Screened) else ""
        if doubt is None:
            return Verdict(Check(True))
        if doubt:
            chance = await self._ask(candidate, rule.sentence, sees_answer=True, is_rule=True)
            return Verdict(_check(chance or 0.0, 0.5, doubt, ()))

        task = candidate.call.task
        about_inputs, about_answer = rule.question(task.inputs, task.answer_fields)
        threshold = rule.threshold or candidate.call.settings.probe_threshold
        at = (rule.on,) if rule.on else ()
        if not about_inputs:
            if affirmed(about_answer):
                chance = await self._chance(candidate, about_answer, sees_answer=True)
            else:
                chance = await self._ask(candidate, about_answer, sees_answer=True, is_rule=True)
            return Verdict(_check(chance, threshold, f"This must hold, and does not: {about_answer}", at))

        given = await self._chance(candidate, about_inputs, sees_answer=False)
        if not about_answer:
            check = _check(given, threshold, f"This is not so: {about_inputs} So say that no answer can be given.", at)
            declines = check.passed is False and await self._ask(candidate, _DECLINES, sees_answer=True)
            return Verdict(check, (declines or 0) > 0.5)

        does_not_apply = None if given is None else 1 - given
        if does_not_apply is None or does_not_apply >= threshold:
            return Verdict(_check(does_not_apply, threshold, "", at))
        chance = await self._chance(candidate, about_answer, sees_answer=True)
        return Verdict(_check(chance, 0.5, f"{about_inputs} So this must hold: {about_answer}", at))

    async def _ask(
        self, candidate: Candidate, statement: str, *, sees_answer: bool, is_rule: bool = False
    ) -> float | None:
        try:
            return await self._phases.ask(candidate, statement, sees_answer=sees_answer, is_rule=is_rule)
        except LMError as error:
            note_failed_probe(candidate.call, error)
            return None


def note_failed_probe(call: Call, error: LMError) -> None:
    """A call can do without it. A run must try again."""
    if current_share():
        call.failure = error
    call.note_once(f"a probe failed: {error}")


def share_of(candidate: Candidate, probes: int) -> Candidate:
    """With the budget of one of so many probes. They are forks, so they count only against the total budget."""
    budget = candidate.budget
    tokens = _MOST_TOKENS
    if budget.branch_end is not None:
        spent = sum(step.completion_tokens for phase in candidate.log for step in phase if step.phase == "probe")
        left = min(budget.branch_end, budget.tokens) - budget.spent - spent
        tokens = min(tokens, max(0, left) // probes)
    return evolve(candidate, budget=Budget(Settings(), tokens))


def _check(chance: float | None, threshold: float, finding: str, at: tuple[str, ...]) -> Check:
    if chance is None:
        return Check(feedback="The model gave no verdict.")
    if chance >= threshold:
        return Check(True, score=chance)
    return Check(False, finding, score=chance, at=at)
