"""Which answer wins, and when no further vote is needed."""

from collections.abc import Sequence

from rrs_program import background
from rrs_program.tasks.verifier import copied
from rrs_program.writing.candidate import Candidate

LEAD = 2


def two_highest(counts: Sequence[int]) -> tuple[int, int]:
    """With 0 for a place that nothing has taken."""
    ranked = [*sorted(counts, reverse=True), 0, 0]
    return ranked[0], ranked[1]


def votes_needed(counts: Sequence[int], left: int, lead: int = LEAD) -> int:
    """The fewest further votes after which the join could be settled; 0 if it is.

    It is settled when one answer leads by two, or when the votes that are left cannot catch the leader.
    """
    first, second = two_highest(counts)
    margin = first - second
    if margin >= lead or margin > left:
        return 0
    return min(left, lead - margin)


class Join:
    """Counts votes against the standing answer: the one that they would replace.

    Comparing answers may block, so a strategy uses `count` and `choose`.
    """

    def __init__(self, standing: Candidate, by_behaviour: bool = True):
        call = standing.call
        self.standing = standing
        self.groups: list[list[Candidate]] = []
        """The votes, by answer."""
        self._same = call.same or call.voted.same
        self._by_behaviour = by_behaviour and call.same is None

    async def count(self, candidate: Candidate) -> None:
        if self.groups:
            await background.in_thread(self.add, candidate)
        else:
            self.add(candidate)

    async def choose(self, support: int = 1) -> Candidate:
        return await background.in_thread(self.winner, support)

    def alike(self, one: Candidate, other: Candidate) -> bool:
        if not (one.answered and other.answered):
            return one.answered == other.answered
        if self._by_behaviour and _behaviour(one) is not None and _behaviour(other) is not None:
            return bool(_behaviour(one) == _behaviour(other))
        if one.vote is None or other.vote is None:  # An optional output.
            return one.vote is other.vote
        return one is other or bool(self._same(copied(one.vote), copied(other.vote)))

    def add(self, candidate: Candidate) -> None:
        if candidate.skipped or not candidate.answered:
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
    def score(self) -> tuple[int, int]:
        """The votes of the two leading contenders."""
        return two_highest([len(group) for group in self.contenders])

    @property
    def outranked(self) -> bool:
        """Whether the verifier ranks some answer above the standing one."""
        return any(group[0].rank > self.standing.rank for group in self.groups)

    @property
    def good_enough(self) -> bool:
        return self.standing.good_enough or any(group[0].good_enough for group in self.groups)

    @property
    def challenger_passed(self) -> bool:
        """Whether the verifier passes some answer, and not the standing one."""
        return not self.standing.check and any(group[0].check for group in self.groups)

    def needed(self, left: int) -> int:
        if self.challenger_passed or self.good_enough:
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
                    return self._representative(group)
        if not leaders or (most < support and self.standing.answered and not self.outranked):
            return self.standing
        return self._representative(leaders[0])

    def _representative(self, group: list[Candidate]) -> Candidate:
        # A revision that agrees with the standing answer may still be the better text, or the better program.
        return next((candidate for candidate in group if candidate is not self.standing), self.standing)


def _behaviour(candidate: Candidate) -> object:
    if candidate.check is None:
        return None
    return candidate.check.behaviour


async def differ(one: Candidate, other: Candidate) -> bool:
    if one is other or (type(one.vote) is str and one.vote == other.vote):
        return False
    # Two programs can pass the same tests and still be two programs.
    return not await background.in_thread(Join(one, by_behaviour=False).alike, one, other)
