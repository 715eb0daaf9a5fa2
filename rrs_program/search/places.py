"""Number each branch by round and fork. A request's seed derives from these, so no two branches share them."""

from collections import Counter
from typing import NamedTuple

from rrs_program.writing.candidate import Candidate


class Place(NamedTuple):
    round: int
    fork: int


def place_of(candidate: Candidate) -> Place:
    return Place(candidate.round, candidate.fork)


class Places:
    """The first draft has no branch of its own: it shares the first place with whatever follows it."""

    def __init__(self) -> None:
        self._taken: Counter[int] = Counter()
        """By round, the next free fork."""
        self._latest_round = 0
        self._after_drafts = 0
        """In the first round, the fork after the last that a draft has had. It is 0 until the first draft."""

    def for_draft(self) -> Place:
        if self._latest_round == 0 and self._after_drafts == 0:
            self._after_drafts = 1
            return Place(0, 0)
        if self._latest_round > 0:
            return self.in_round(self._latest_round)
        self._taken[0] = max(self._taken[0], self._after_drafts)
        place = self.in_round(0)
        self._after_drafts = place.fork + 1
        return place

    def for_program(self) -> Place:
        return self.in_round(self._latest_round)

    def for_repair(self) -> Place:
        """Each has a round of its own, so that they are listed in their order."""
        if not self._taken[self._latest_round]:
            return self.in_round(self._latest_round)
        return self.in_round(self._latest_round + 1)

    def next_fork(self, round: int) -> int:
        return self._taken[round]

    def in_round(self, round: int) -> Place:
        self._latest_round = max(self._latest_round, round)
        fork = self._taken[round]
        self._taken[round] += 1
        return Place(round, fork)

    def begin_again(self) -> None:
        """Once the drafts so far are no longer branches."""
        self._taken.clear()
