"""How likely an answer is to be right, from log-probabilities, agreement and the verifier.

Each answer has odds against "none of these": the product of the odds of the votes for it.
"""

import math
from collections.abc import Sequence

from rrs_program import background
from rrs_program.search.join import Join
from rrs_program.tasks.values import FREE_TEXT, beyond_comparison, plain
from rrs_program.writing.candidate import Candidate

UNKNOWN = "there is no confidence: the model gave no log-probabilities, and there is no verifier or second attempt"
OF_PROSE = "prose has no confidence"
"""The chance of one wording among many says nothing of whether it is right."""
MOST_ALONE = 0.97
"""The most that one attempt's log-probabilities can show."""
_UNSCORED = 0.8
"""The probability of an attempt without log-probabilities."""
_REVISION, _AGREEMENT, _VERIFIER = 1.5, 2.0, 20.0
"""What multiplies the odds: a revision that agrees; at the least, another attempt that does; a verifier's pass."""


async def confidence(chosen: Candidate, votes: Sequence[Candidate]) -> float | None:
    """`votes` start with the draft."""
    if list(votes) == [chosen]:  # There is nothing to compare, which alone may block.
        return _estimate(chosen, votes)
    return await background.in_thread(_estimate, chosen, votes)


def is_unjudged_prose(candidate: Candidate) -> bool:
    call = candidate.call
    return call.voted.has_free_text and not call.verifier and beyond_comparison(plain(candidate.vote)) == FREE_TEXT


def _estimate(chosen: Candidate, votes: Sequence[Candidate]) -> float | None:
    if not chosen.holds:
        return 0.0
    votes = [vote for vote in votes if vote.holds and vote.phase != "critique"]
    attempts = sum(map(_is_independent, votes))
    if not _is_verified(chosen) and attempts < 2 and all(vote.probability is None for vote in votes):
        return None
    join = Join(chosen)
    for vote in votes:
        join.add(vote)
    ours = next((group for group in join.groups if chosen in group or join.alike(group[0], chosen)), [chosen])
    own = _log_odds(ours)
    others = [_log_odds(group) for group in join.groups if group is not ours]
    none_of_these = 0.0
    return 1 / (1 + math.fsum(math.exp(min(other - own, 50)) for other in [none_of_these, *others]))


def _is_verified(vote: Candidate) -> bool:
    """Rules are about an answer's form, and say little of whether it is right."""
    return bool(vote.passed) and (vote.call.verifier is not None or not vote.call.book)


def _is_independent(vote: Candidate) -> bool:
    return vote.phase not in ("revision", "rewind", "edit")


def _log_odds(group: Sequence[Candidate]) -> float:
    # A server that ignores seeds gives copies, and revisions of one draft mostly repeat it. Each lot counts once.
    attempts = {vote.solution: vote.probability for vote in group if _is_independent(vote)}
    odds = sorted(map(_odds, attempts.values()), reverse=True)
    factors = odds[:1] + [max(further, _AGREEMENT) for further in odds[1:]]
    if not all(map(_is_independent, group)):
        factors.append(_REVISION)
    if _is_verified(group[0]):
        factors.append(_VERIFIER)
    return math.fsum(map(math.log, factors))


def _odds(probability: float | None) -> float:
    if probability is None:
        probability = _UNSCORED
    probability = min(max(probability, 1 - MOST_ALONE), MOST_ALONE)
    return probability / (1 - probability)
