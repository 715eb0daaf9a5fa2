"""Gather evidence a step at a time, in the order of `evidence=`, until the answer is settled."""

from functools import partial

from rrs_program.answers.programs.interpreter import why_unavailable
from rrs_program.engines import background
from rrs_program.reflect.branches import Branches
from rrs_program.reflect.join import Join
from rrs_program.reflect.printed import asks_for_prose
from rrs_program.reflect.program import by_program
from rrs_program.reflect.rival import confronted
from rrs_program.settings import PROGRAMS, Evidence
from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Candidate

_PRECEDENCE = {"revision": 2, "program": 1}
"""In a tie. A revision has seen the disagreement, and a program makes no slips in its arithmetic."""


async def gather(branches: Branches) -> Candidate:
    standing, call = branches.standing, branches.call
    join, steps = Join(standing), await _steps_that_can_run(branches)
    join.add(standing)
    if call.settings.race > 1 or (steps and steps[0] in ("draft", "thinking")):
        branches.opened = call.settings.race  # A fork's number sets its seed, and the first drafts have had theirs.
    why = "the evidence ran out"
    for done, step in enumerate(steps, 1):
        if not await _open(step, branches, join):
            if branches.is_exhausted:
                why = "the total budget is spent"
                break
            continue
        for candidate in await branches.collect():
            # Without a revision, a critique has only kept the draft.
            if candidate.phase != "critique" and not branches.is_twin(candidate):
                await background.in_thread(join.add, candidate)
        if settled := _settled(join, len(steps) - done):
            why = settled
            break
    winner = _winner(join)
    call.stopped = why + ("; the draft stands" if winner is standing else "")
    return winner


async def _steps_that_can_run(branches: Branches) -> list[Evidence]:
    call = branches.call
    steps: list[Evidence] = []
    for step in call.settings.evidence:
        if step == "program-for-data" and asks_for_prose(branches.standing):
            continue
        if step in PROGRAMS and (cause := await background.in_thread(why_unavailable)):
            call.notes.append(f"the program did not run: {cause}")
            if not call.verifier:
                steps.append("draft")  # A vote needs a third opinion.
            continue
        steps.append(step)
    return steps


async def _open(step: Evidence, branches: Branches, join: Join) -> int:
    module, standing, call = branches.module, branches.standing, branches.call
    if step in PROGRAMS:
        return branches.open(partial(by_program, module.critique, standing), call.start(), 1)
    if step == "critique":
        rivals = [group[0] for group in join.contenders if standing not in group and group[0].holds]
        if rivals:
            return branches.open(lambda draft: module.branch(confronted(draft, rivals[0])), standing, 1)
        return branches.reflect(1)
    if step == "thinking":
        if (await module.initial.client(call.overrides)).can_switch_on:
            start = call.start()
            return branches.open(
                module.initial.extend, evolve(start, transcript=evolve(start.transcript, think=True)), 1
            )
        call.notes.append("thinking could not be switched on, so the fresh draft is a plain one")
    return branches.draft(1)


def _settled(join: Join, left: int) -> str:
    if join.verified or join.good_enough:
        return "an answer passed the verifier"
    if join.standing.passed is False or (not left and len(join.contenders) != 1):
        return ""
    first, second, *_ = [*sorted(map(len, join.contenders), reverse=True), 0, 0]
    return "" if join.needed(left) or first < 2 else f"one answer leads by {first} votes to {second}"


def _winner(join: Join) -> Candidate:
    """The most votes win, among the answers that the verifier ranks highest."""
    groups = join.contenders or [[join.standing]]
    if all(group[0].passed is False for group in groups) and any(join.standing in group for group in groups):
        return join.standing  # One wrong answer is no better than another.
    return max(groups, key=lambda group: (len(group), max(_PRECEDENCE.get(c.phase, 0) for c in group)))[0]
