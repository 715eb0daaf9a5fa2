"""Hold each later answer against the draft, whatever move and strategy it comes from.

It may not change what is kept, buy a pass with a false value, or break a rule that held.
"""

import asyncio
from typing import Any

from pydantic import TypeAdapter, ValidationError

from rrs_program.rules.changes import Change, Changes
from rrs_program.rules.judged import Judged
from rrs_program.search.judging import Judge, share_of
from rrs_program.search.phases import Phases
from rrs_program.tasks import Task
from rrs_program.tasks.paths import parts_at, replaced, type_at
from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Candidate

FALSE_VALUE = "the input itself seems to break the rule"
_MOST_DOUBTS = 8


class Vetting:
    def __init__(self, phases: Phases):
        self._judge = Judge(phases)
        self._first: Candidate | None = None
        """The draft, or if that gave no values, the first candidate that did."""

    async def vetted(self, candidate: Candidate) -> Candidate:
        if candidate.skipped or candidate.phase == "critique":
            return candidate
        first = self._first
        if first and candidate.answered:
            candidate = await _with_kept(candidate, first)
            if why := await self._false_value(candidate, first):
                candidate.note(f"the {candidate.phase} was refused: {why}")
                return evolve(await evolve(candidate, values=None).checked(), skipped=FALSE_VALUE)
        candidate = await self._judge.judged(candidate)
        if candidate.call.rules:
            candidate = _ranked(candidate, first)
        if self._first is None and candidate.phase != "program" and (candidate.answered or candidate.untyped):
            self._first = candidate
        return candidate

    async def _false_value(self, candidate: Candidate, first: Candidate) -> str:
        if first.holds or candidate.values is None or candidate.phase == "program":
            return ""
        call = candidate.call
        claims = call.task.claims
        changes = Changes(call.inputs, claims(first.values or first.untyped), claims(candidate.values))
        if changes.made_up or not call.rules:
            return changes.made_up
        doubts = changes.in_doubt[:_MOST_DOUBTS]
        if not doubts:
            return ""
        each = share_of(candidate, 2 * len(doubts))
        refusals = await asyncio.gather(*(self._refusal(each, change) for change in doubts))
        return next(filter(None, refusals), "")

    async def _refusal(self, candidate: Candidate, change: Change) -> str:
        """The critic reads the inputs, and sees neither answer."""

        async def chance(values: list[object]) -> float | None:
            if not values:
                return 0.5
            return await self._judge.of_inputs(candidate, f"The text above gives {_spelt(values)} as `{change.field}`.")

        old, new = await asyncio.gather(chance(change.lost), chance(change.gained))
        if old is None or new is None or old <= new:
            return ""
        if change.lost:
            return f"the input gives {_spelt(change.lost)} as `{change.field}`"
        return f"`{change.field}` would be {_spelt(change.gained)}, which the input does not say"


def _spelt(values: list[object]) -> str:
    return " and ".join(f'"{value}"' if isinstance(value, str) else str(value).removesuffix(".0") for value in values)


async def _with_kept(candidate: Candidate, first: Candidate) -> Candidate:
    """With the draft's values put back. If one has no place any more, there is no answer."""
    values = candidate.values
    for path in candidate.call.settings.keep:
        kept = parts_at(first.values or first.untyped, path)
        if values is None or not kept:
            continue
        if not first.answered:
            kept = _typed(kept, candidate.call.task)
        now = parts_at(values, path)
        if kept == now:
            continue
        if not kept or kept.keys() != now.keys():
            values = None
            continue
        for place, value in kept.items():
            values = replaced(values, place, value)
    if values is candidate.values:
        return candidate
    candidate.note(f"the {candidate.phase} changed what is to be kept, and that was undone")
    return await candidate.amended(values)


def _typed(parts: dict[str, Any], task: Task) -> dict[str, Any]:
    """Parts of an output that failed validation, which are plain JSON. Empty if one of them is itself at fault."""
    try:
        return {path: TypeAdapter(type_at(task.outputs, path)).validate_python(part) for path, part in parts.items()}
    except ValidationError:
        return {}


def _ranked(candidate: Candidate, first: Candidate | None) -> Candidate:
    """A rule that is code counts for more than all the sentences."""
    rules = candidate.call.rules
    if first and first.answered and candidate.answered:
        unjudged = {name: first.checks[name] for name in first.broken if candidate.checks[name].passed is None}
        if unjudged:
            candidate = evolve(candidate.with_checks({**candidate.checks, **unjudged}), excused=candidate.excused)
        was_cut_short = candidate.cut_off and not first.cut_off
        if was_cut_short or not candidate.keeps_rules_of(first):
            return evolve(candidate, merit=-1)
    held = [name for name, check in candidate.checks.items() if check.passed or name in candidate.excused]
    return evolve(candidate, merit=sum(1 if isinstance(rules[name], Judged) else len(rules) for name in held))
