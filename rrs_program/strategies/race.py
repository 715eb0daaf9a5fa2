"""Write several drafts at once, and take the first that ends well. It spends tokens to save time."""

from rrs_program.search import Candidate, Search, Strategy
from rrs_program.strategies.stages import described


def race(count: int) -> Strategy:
    @described(f"Race {count} drafts, and take the first that ends well.")
    async def strategy(search: Search) -> Candidate:
        if not search.samples:
            search.note("there was no race: the model does not sample, so the drafts would be copies")
            return await search.draft()
        async with search.forks() as forks:
            forks.start(search.draft, count, least=search.budget)
            while forks.running and not any(map(_ended_well, forks.ended)):
                await forks.collect()
        winner = max(forks.ended, key=_merit)
        search.note(f"draft {winner.fork + 1} of {forks.started} won the race")
        return search.begin_with(winner)

    return strategy


def _ended_well(draft: Candidate) -> bool:
    return draft.holds and not draft.cut_off


def _merit(draft: Candidate) -> tuple[object, ...]:
    was_written = draft.tokens > 0
    return _ended_well(draft), was_written, draft.rank, draft.answered
