"""Look at one draft on several forks at once. Their answers vote."""

from collections.abc import Sequence
from functools import partial

from rrs_program.search import Candidate, Search
from rrs_program.strategies.stages import Stage, described

_MOVES = {
    "full": "criticise and revise",
    "critique-only": "criticise with no revision",
    "direct-revision": "revise with no critique",
}


def forks(count: int, focus: Sequence[str] = (), cycle: str = "full") -> Stage:
    plan = _MOVES[cycle]
    if count > 1:
        plan += f" on {count} forks, which vote"

    @described(plan + describe_focus(focus))
    async def stage(search: Search, standing: Candidate) -> Candidate:
        if cycle == "critique-only":
            move = partial(search.critique, standing, focus=focus, verdict=False)
        elif cycle == "direct-revision":
            move = partial(search.revise, standing, focus=focus)
        else:
            move = partial(search.reflect, standing, focus=focus)
        candidates = await search.fork(move, count)
        return await search.vote(candidates, against=standing)

    return stage


def describe_focus(focus: Sequence[str]) -> str:
    if not focus:
        return ""
    return f" (focus: {'; '.join(focus)})"
