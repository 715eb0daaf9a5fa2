"""Write several drafts at once, and take the first that ends well. It spends tokens to save time."""

from typing import TYPE_CHECKING

from rrs_program.reflect.branches import Branches
from rrs_program.transcript import evolve
from rrs_program.writing.candidate import Candidate

if TYPE_CHECKING:
    from rrs_program.module import RRSModule


async def first_draft(module: "RRSModule", start: Candidate) -> Candidate:
    call = start.call
    if call.settings.race == 1 or not call.settings.rounds:
        return await module.initial.extend(start)
    if (await module.initial.client(call.overrides)).is_greedy:
        call.notes.append("there was no race: the model does not sample, so the drafts would be copies")
        return await module.initial.extend(start)
    async with Branches(module, start, 0) as branches:
        branches.open(module.initial.extend, start, call.settings.race, smallest=start.budget.tokens)
        while branches.running and not any(map(_ended_well, branches.finished.values())):
            await branches.collect()
    winner = max(branches.finished.values(), key=lambda draft: (_ended_well(draft), draft.rank, draft.answered))
    call.branches.clear()  # The record of branches is that of the join.
    call.candidates.remove(winner)
    call.notes.append(f"draft {winner.fork + 1} of {branches.opened} won the race")
    return evolve(winner, fork=0, budget=winner.budget.for_branch(None))


def _ended_well(draft: Candidate) -> bool:
    return draft.holds and not draft.cut_off
