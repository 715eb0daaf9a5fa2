"""The standing answer has a vote too, and more votes are called only while the join is open."""

from rrs_program.engines import background
from rrs_program.reflect.branches import Branches
from rrs_program.reflect.join import LEAD, Join
from rrs_program.writing.candidate import Candidate


async def vote_until_settled(branches: Branches) -> Candidate:
    standing, settings = branches.standing, branches.call.settings
    join, limit = Join(standing), max(settings.max_votes - 1, settings.forks)
    join.add(standing)
    branches.reflect(1)
    why = ""
    while branches.running:
        fresh = await branches.collect()
        if branches.are_copies():
            join, why = Join(standing), "the branches are copies of each other"
            await background.in_thread(join.decide, [standing, next(iter(branches.finished.values()))])
            break
        for candidate in fresh:
            if not branches.is_twin(candidate):
                await background.in_thread(join.add, candidate)
        left = limit - len(branches.finished) - len(branches.failures)
        if not (needed := join.needed(left)):
            why = _settled(branches, join, left)
            break
        if not branches.finished and len(branches.failures) >= settings.forks:
            break
        branches.reflect(settings.forks - branches.opened)
        # Branches share the draft's blind spots. Once they disagree among themselves, a fresh draft says more.
        agree = sum(any(candidate is not standing for candidate in group) for group in join.groups) <= 1
        count = min(needed - len(branches.running), limit - branches.opened)
        if agree or branches.draft(count) < 1:
            branches.reflect(count)
    if not why:
        why = "the total budget is spent" if branches.is_exhausted else "no further vote could be had"
    winner = await background.in_thread(join.winner, LEAD)
    branches.call.stopped = why + ("; the earlier answer stands" if winner is standing else "")
    return winner


def _settled(branches: Branches, join: Join, left: int) -> str:
    if join.verified:
        return "a new answer passed the verifier"
    if join.good_enough:
        return "the score reached the threshold"
    if join.outranked:
        return "a new answer has the highest score"
    if all(candidate.sound and candidate.phase == "critique" for candidate in branches.finished.values()):
        return "the critique found nothing" if branches.finished else "every branch failed"
    first, second, *_ = [*sorted(map(len, join.contenders), reverse=True), 0, 0]
    return f"one answer leads by {first} votes to {second}" if left else f"the votes ran out at {first} to {second}"
