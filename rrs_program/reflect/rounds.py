"""Play a strategy round after round, until the answer stops changing."""

from collections.abc import Awaitable, Callable
from typing import Any

from rrs_program.reflect import adaptive, evidence, forks
from rrs_program.reflect.branches import Branches
from rrs_program.reflect.confidence import confidence
from rrs_program.reflect.join import differ
from rrs_program.settings import Settings
from rrs_program.writing.candidate import Candidate


def strategy_for(settings: Settings) -> Callable[[Branches], Awaitable[Candidate]]:
    return evidence.gather if settings.evidence else adaptive.vote_until_settled if settings.adaptive else forks.vote


async def in_rounds(module: Any, standing: Candidate) -> Candidate:
    call = standing.call
    rounds, call.stopped = call.settings.rounds, "reflection is off"  # Unless a round runs.
    if rounds and call.settings.when == "unsure" and (reason := _beyond_doubt(standing)):
        call.stopped = reason
        return standing
    for round in range(rounds):
        async with Branches(module, standing, round) as branches:
            standing = await strategy_for(call.settings)(branches)
        if branches.failures and not branches.finished:
            break
        more = round + 1 < rounds
        if more and not standing.answered and (invalid := _first_invalid(branches)):
            standing = invalid  # There is no answer to lose, and the next critic can be told what was wrong.
        elif more and standing.good_enough:
            call.stopped = f"round {round + 1} ended with a score that is good enough ({call.stopped})"
            break
        elif rounds > 1 and not await differ(branches.standing, standing):
            call.stopped = f"round {round + 1} left the answer unchanged ({call.stopped})"
            break
    return standing


def _beyond_doubt(draft: Candidate) -> str:
    if draft.passed is not None:
        return "the draft passed the verifier" if draft.passed else ""
    if not draft.answered:
        return ""
    sure = confidence(draft, [draft]) or 0.0
    return f"the draft is sure enough, at {sure:.2f}" if sure >= draft.call.settings.min_confidence else ""


def _first_invalid(branches: Branches) -> Candidate | None:
    ends = (branches.finished[fork] for fork in sorted(branches.finished))
    return next((end for end in ends if end.errors and end.phase != "critique"), None)
