"""Play a strategy round after round, until the answer stops changing."""

from collections.abc import Awaitable, Callable

from rrs_program.reflect import adaptive, forks
from rrs_program.reflect.branches import Branches, Cycle
from rrs_program.reflect.join import differ
from rrs_program.settings import Settings
from rrs_program.writing.candidate import Candidate


def strategy_for(settings: Settings) -> Callable[[Branches], Awaitable[Candidate]]:
    return adaptive.vote_until_settled if settings.adaptive else forks.vote


async def in_rounds(cycle: Cycle, standing: Candidate) -> Candidate:
    call = standing.call
    for round in range(call.settings.rounds):
        async with Branches(cycle, standing, round) as branches:
            standing = await strategy_for(call.settings)(branches)
        if call.settings.rounds > 1 and not await differ(branches.standing, standing):
            call.stopped = f"round {round + 1} left the answer unchanged ({call.stopped})"
            break
    return standing
