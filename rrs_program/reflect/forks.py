"""The paper's cycle, once a fork. The revisions vote."""

from rrs_program.engines import background
from rrs_program.reflect.branches import Branches
from rrs_program.reflect.join import Join
from rrs_program.writing.candidate import Candidate


async def vote(branches: Branches) -> Candidate:
    call, join, forks = branches.call, Join(branches.standing), branches.call.settings.forks
    branches.reflect(forks)
    if branches.is_exhausted:
        call.notes.append(f"the total budget left room for {branches.opened} of {forks} forks")
    while branches.running:
        await branches.collect()
    votes = [branches.finished[fork] for fork in sorted(branches.finished)][: 1 if branches.are_copies() else None]
    winner = await background.in_thread(join.decide, votes) if len(votes) > 1 else join.decide(votes)
    call.stopped = "the cycle is complete"
    if winner is branches.standing and call.settings.cycle != "critique-only":
        call.stopped = f"no revision {_shortfall(join)}, so the earlier answer stands"
    return winner


def _shortfall(join: Join) -> str:
    if not join.groups:
        return "gave a readable answer"
    score = join.standing.score
    if score is None or (join.standing.check and not any(group[0].check for group in join.groups)):
        return "passed the verifier"
    return f"matched the score of {score:g}"
