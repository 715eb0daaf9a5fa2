"""Have the model pick rules from the library, by reading the request."""

import asyncio

from dspy.utils.exceptions import LMError

from rrs_program.rules.book import bind, unused_name
from rrs_program.rules.hints import Hint
from rrs_program.rules.picking import read_pick
from rrs_program.rules.rule import Rule
from rrs_program.search.judging import Judge, note_failed_probe
from rrs_program.search.phases import Phases
from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Candidate

_SURE = 0.5


async def pick_rules(phases: Phases, hints: list[Hint], start: Candidate) -> None:
    """They are added to the call's own."""
    call = start.call
    share = start.budget.whole().phase_end // (2 * len(hints))
    each = start if start.budget.branch_end is None else evolve(start, budget=start.budget.for_branch(share, 1))
    for rule in await asyncio.gather(*(_pick(phases, hint, each) for hint in hints)):
        if rule and rule not in call.rules.values():
            name = unused_name(rule.name, call.rules)
            call.rules[name] = bind(rule, call.task)
            call.picked.add(name)
            call.notes.append(f"the model picked the rule {rule.spelling:.200}")


async def _pick(phases: Phases, hint: Hint, start: Candidate) -> Rule | None:
    try:
        options = phases.options_for(phases.pick, start, is_critic=True)
        rule = hint.rule or read_pick(await phases.pick.fill_in(start, hint, **options), hint)
    except LMError as error:
        note_failed_probe(start.call, error)
        return None
    if rule is None:
        return None
    claim = f'This is an instruction on how the response is to be written: "{hint.passage.strip()}"'
    chance = await Judge(phases).of_inputs(start, claim)
    return rule if chance is not None and chance >= _SURE else None
