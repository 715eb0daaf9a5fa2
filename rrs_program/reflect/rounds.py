"""Play a strategy round after round, until the answer stops changing."""

from collections.abc import Awaitable, Callable
from typing import Any

from rrs_program.reflect import adaptive, forks
from rrs_program.reflect.branches import Branches
from rrs_program.reflect.join import differ
from rrs_program.settings import Settings
from rrs_program.writing.candidate import Candidate


def strategy_for(settings: Settings) -> Callable[[Branches], Awaitable[Candidate]]:
    return adaptive.vote_until_settled if settings.adaptive else forks.vote


async def in_rounds(module: Any, standing: Candidate) -> Candidate:
    call = standing.call
    for round in range(call.settings.rounds):
        async with Branches(module, standing, round) as branches:
            standing = await strategy_for(call.settings)(branches)
        if call.settings.rounds > 1 and not await differ(branches.standing, standing):
            call.stopped = f"round {round + 1} left the answer unchanged ({call.stopped})"
            break
    return standing
