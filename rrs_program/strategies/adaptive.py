"""The standing answer has a vote too, and more votes are called only while the join is open."""

from collections.abc import Sequence
from functools import partial

from rrs_program.search import BUDGET_SPENT, Candidate, Forks, Join, Search
from rrs_program.strategies.forks import describe_focus
from rrs_program.strategies.stages import Stage, described

_SUPPORT = 2
"""The votes that a new answer needs."""


def adaptive(max_votes: int, width: int = 1, focus: Sequence[str] = ()) -> Stage:
    """`width` is the number of forks to start at once, if the first has not settled the vote."""
    most = max(max_votes - 1, width)
    plan = f"criticise{describe_focus(focus)}, and revise only if the critique finds an error. "
    plan += f"Gather up to {most + 1} votes, from revisions and fresh drafts, until one answer leads by two"

    @described(plan)
    async def stage(search: Search, standing: Candidate) -> Candidate:
        reflect = partial(search.reflect, standing, focus=focus, verdict=True)
        join = Join(standing)
        await join.count(standing)
        why = "no further vote could be had"
        async with search.forks() as forks:
            forks.start(reflect)
            while forks.running:
                for candidate in await forks.collect():
                    await join.count(candidate)
                if search.are_copies(_votes(forks)):
                    why = "the branches are copies of each other"
                    join = Join(standing)
                    await join.count(standing)
                    await join.count(_votes(forks)[0])
                    break
                left = most - len(forks.ended)
                needed = join.needed(left)
                if not needed:
                    why = _explain_settled(join, _votes(forks), left)
                    break
                if _is_fruitless(forks, width):
                    continue
                forks.start(reflect, width - forks.started)
                count = min(needed - forks.running, most - forks.started)
                if not _start_drafts(search, forks, join, count):
                    forks.start(reflect, count)
            else:
                if not search.has_room:
                    why = BUDGET_SPENT
        winner = await join.choose(_SUPPORT)
        if winner is standing:
            why += "; the earlier answer stands"
        search.explain(why)
        return winner

    return stage


def _votes(forks: Forks) -> list[Candidate]:
    return [candidate for candidate in forks.ended if not candidate.skipped]


def _is_fruitless(forks: Forks, width: int) -> bool:
    """Whether the last `width` forks have come to nothing, as further ones would."""
    latest = forks.ended[-width:]
    return len(latest) == width and all(candidate.skipped for candidate in latest)


def _start_drafts(search: Search, forks: Forks, join: Join, count: int) -> int:
    """Forks share the draft's blind spots. Once they disagree among themselves, a fresh draft says more."""
    answers_of_forks = [group for group in join.groups if group != [join.standing]]
    if len(answers_of_forks) < 2 or not search.samples:
        return 0
    return forks.start(search.draft, count, least=search.candidates[0].tokens)


def _explain_settled(join: Join, votes: list[Candidate], left: int) -> str:
    if join.challenger_passed:
        return "a new answer passed the verifier"
    if join.good_enough:
        return "the score reached the threshold"
    if join.outranked:
        return "a new answer has the highest score"
    if not votes:
        return "no further vote could be had"
    if all(vote.sound and vote.phase == "critique" for vote in votes):
        return "the critique found nothing"
    first, second = join.score
    if not left:
        return f"the votes ran out at {first} to {second}"
    return f"one answer leads by {first} votes to {second}"
