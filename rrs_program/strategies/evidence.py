"""Gather evidence a step at a time, until the answer is settled. Each step adds a vote to the draft's."""

from collections.abc import Sequence

from rrs_program.search import BUDGET_SPENT, Candidate, Join, Search, is_prose
from rrs_program.strategies.forks import describe_focus
from rrs_program.strategies.stages import Stage, described

PROGRAMS = frozenset({"program", "program-for-data"})
_IN_WORDS = {
    "program": "a Python program",
    "program-for-data": "a Python program if the answer is data and not prose",
    "critique": "a critique and a revision",
    "retry": "a fresh attempt that is told what failed",
    "draft": "a fresh draft",
    "thinking": "a fresh draft with thinking",
}
_IN_A_TIE = {"revision": 2, "program": 1, "draft": 0}
"""A revision has seen the disagreement, and a program makes no slips in its arithmetic."""
_RAN_OUT = "the evidence ran out"


def evidence(steps: Sequence[str], focus: Sequence[str] = (), cycle: str = "full", *, has_verifier: bool) -> Stage:
    """`has_verifier` says whether there will be one, which the plan depends on."""

    @described(_describe(steps, cycle, has_verifier) + describe_focus(focus))
    async def stage(search: Search, draft: Candidate) -> Candidate:
        join = Join(draft)
        await join.count(draft)
        why = _RAN_OUT
        remaining = await _steps_that_can_run(search, draft, steps)
        while remaining:
            candidate = await _take(remaining.pop(0), search, join, focus, cycle)
            if candidate.phase != "critique":  # Without a revision, it has only kept the draft.
                await join.count(candidate)
            if _is_settled(join, len(remaining)):
                why = _explain_settled(join)
                break
            if candidate.skipped == BUDGET_SPENT:
                why = BUDGET_SPENT
                break
        winner = _choose_winner(join)
        if winner is draft:
            why += "; the draft stands"
        elif why in (_RAN_OUT, BUDGET_SPENT):
            why += f"; {_explain_unsettled(join, winner)}"
        search.explain(why)
        return winner

    return stage


async def _steps_that_can_run(search: Search, draft: Candidate, steps: Sequence[str]) -> list[str]:
    possible = []
    for step in steps:
        if step == "program-for-data" and is_prose(draft):
            continue
        if step not in PROGRAMS or await search.can_run_programs():
            possible.append(step)
        elif not search.has_verifier:
            possible.append("draft")  # A vote needs a third opinion.
    return possible


async def _take(step: str, search: Search, join: Join, focus: Sequence[str], cycle: str) -> Candidate:
    draft = join.standing
    if step in PROGRAMS:
        return await search.program()
    if step == "retry" and not draft.holds:
        return await search.retry(draft)
    if step != "critique":
        return await search.draft(think=step == "thinking")
    if cycle == "direct-revision":
        return await search.revise(draft, focus=focus)
    rivals = [group[0] for group in join.contenders if draft not in group and group[0].holds]
    rival = next(iter(rivals), None)
    if cycle == "critique-only":
        return await search.critique(draft, focus=focus, rival=rival, verdict=False)
    return await search.reflect(draft, focus=focus, rival=rival)


def _is_settled(join: Join, steps_left: int) -> bool:
    if _has_passed(join):
        return True
    if join.standing.passed is False:
        return False
    if not steps_left and len(join.contenders) != 1:
        return False
    votes_for_leader, _ = join.score
    return votes_for_leader >= 2 and not join.needed(steps_left)


def _has_passed(join: Join) -> bool:
    return join.challenger_passed or join.good_enough


def _explain_settled(join: Join) -> str:
    if _has_passed(join):
        return "an answer passed the verifier"
    first, second = join.score
    return f"one answer leads by {first} votes to {second}"


def _explain_unsettled(join: Join, winner: Candidate) -> str:
    first, second = join.score
    if first == second:
        return f"the vote was tied at {first}, and a tie goes to a revision, then a program, then the earlier draft"
    if len(join.contenders) < len(join.groups) and not second:
        return f"the verifier ranks the {winner.phase}'s answer highest"
    return f"the {winner.phase}'s answer leads by {first} to {second}"


def _choose_winner(join: Join) -> Candidate:
    """The most votes win, among the answers that the verifier ranks highest."""
    groups = join.contenders or [[join.standing]]
    all_fail = all(group[0].passed is False for group in groups)
    if all_fail and any(join.standing in group for group in groups):
        return join.standing  # One wrong answer is no better than another.
    return max(groups, key=_weight)[0]


def _weight(group: list[Candidate]) -> tuple[int, int]:
    return len(group), max(_IN_A_TIE.get(vote.phase, 0) for vote in group)


def _describe(steps: Sequence[str], cycle: str, has_verifier: bool) -> str:
    words = dict(_IN_WORDS)
    if cycle == "critique-only":
        words["critique"] = "a critique with no revision"
    elif cycle == "direct-revision":
        words["critique"] = "a revision with no critique"
    plan = "try " + ", then ".join(words[step] for step in steps)
    if len(steps) == 1:
        return plan
    if has_verifier:
        return f"{plan}, until an answer passes"
    return f"{plan}, until the answer is settled"
