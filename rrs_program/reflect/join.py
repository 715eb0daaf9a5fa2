"""Which answer wins, and when no further vote is needed."""

from collections.abc import Sequence

from rrs_program.engines import background
from rrs_program.tasks.verifier import copied
from rrs_program.writing.candidate import Candidate

LEAD = 2


def votes_needed(counts: Sequence[int], left: int, lead: int = LEAD) -> int:
    """The fewest further votes after which the join could be settled; 0 if it is.

    It is settled when one answer leads by two, or when the votes that are left cannot catch the leader.
    """
    first, second, *_ = [*sorted(counts, reverse=True), 0, 0]
    return 0 if first - second > left else min(left, max(0, lead - (first - second)))


class Join:
    """Counts candidates against the answer that they would replace. Comparing answers may block."""

    def __init__(self, standing: Candidate, by_behaviour: bool = True):
        self.standing, call = standing, standing.call
        self._same, self._by_behaviour = call.same or call.voted.same, by_behaviour and call.same is None
        self.groups: list[list[Candidate]] = []

    def alike(self, one: Candidate, other: Candidate) -> bool:
        if not (one.answered and other.answered):
            return one.answered == other.answered
        behaviours = [candidate.check.behaviour if candidate.check is not None else None for candidate in (one, other)]
        if self._by_behaviour and None not in behaviours:
            return behaviours[0] == behaviours[1]
        if one.vote is None or other.vote is None:  # An optional output.
            return one.vote is other.vote
        return one is other or bool(self._same(copied(one.vote), copied(other.vote)))

    def add(self, candidate: Candidate) -> None:
        if not candidate.answered:
            return
        for group in self.groups:
            if group[0].rank == candidate.rank and self.alike(group[0], candidate):
                group.append(candidate)
                return
        self.groups.append([candidate])

    @property
    def contenders(self) -> list[list[Candidate]]:
        """The answers that the verifier ranks highest. There are none if it ranks the standing answer above them."""
        best = max([self.standing.rank, *(group[0].rank for group in self.groups)])
        return [group for group in self.groups if group[0].rank == best]

    @property
    def outranked(self) -> bool:
        """Whether the verifier ranks some answer above the standing one."""
        return any(group[0].rank > self.standing.rank for group in self.groups)

    @property
    def good_enough(self) -> bool:
        return self.standing.good_enough or any(group[0].good_enough for group in self.groups)

    @property
    def verified(self) -> bool:
        """Whether the verifier passes some answer, and not the standing one."""
        return not self.standing.check and any(group[0].check for group in self.groups)

    def needed(self, left: int) -> int:
        if self.verified or self.good_enough:
            return 0
        counts = [len(group) for group in self.contenders]
        if self.standing.check is not None and not self.standing.check:
            # Every answer so far is known to be wrong: try harder before giving up, and stop at the first pass.
            return min(1, votes_needed(counts, left, 2 * LEAD))
        return votes_needed(counts, left)

    def winner(self, support: int = 1) -> Candidate:
        """The most votes win. A tie goes to the standing answer if it is among the leaders, else to the first of them.

        A different answer needs `support` votes, unless the verifier or the lack of any other speaks for it.
        """
        most = max(map(len, self.contenders), default=0)
        leaders = [group for group in self.contenders if len(group) == most]
        if len(leaders) > 1 or most < support:
            for group in leaders:
                if self.alike(group[0], self.standing):
                    return self._latest(group)
        if not leaders or (most < support and self.standing.answered and not self.outranked):
            return self.standing
        return self._latest(leaders[0])

    def decide(self, candidates: Sequence[Candidate]) -> Candidate:
        for candidate in candidates:
            self.add(candidate)
        return self.winner()

    def _latest(self, group: list[Candidate]) -> Candidate:
        # A revision that agrees with the standing answer may still be the better text, or the better program.
        return next((candidate for candidate in group if candidate is not self.standing), self.standing)


async def differ(one: Candidate, other: Candidate) -> bool:
    if one is other or (isinstance(one.vote, str) and one.vote == other.vote):
        return False
    # Two programs can pass the same tests and still be two programs.
    return not await background.in_thread(Join(one, by_behaviour=False).alike, one, other)
