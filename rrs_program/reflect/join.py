"""Which answer wins, and when no further vote is needed."""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

LEAD = 2


@dataclass(frozen=True)
class Check:
    """A verifier's result."""

    passed: bool
    feedback: str = ""
    """Shown to the critic."""
    behaviour: Hashable | None = None
    """If given, the join takes answers that behave alike as the same answer, as with programs and their tests."""

    def __bool__(self) -> bool:
        return bool(self.passed)


@dataclass(frozen=True, eq=False)
class Ballot:
    answer: Any
    """None if there is none; such a ballot does not count."""
    check: Check | None = None
    source: Any = None
    """Whatever cast it."""

    @property
    def holds(self) -> bool:
        """Whether there is an answer, and no verifier has failed it."""
        return self.answer is not None and (self.check is None or bool(self.check))


def votes_needed(counts: Sequence[int], left: int, lead: int = LEAD) -> int:
    """The fewest further votes after which the join could be settled; 0 if it is.

    It is settled when one answer leads by two, or when the votes that are left cannot catch the leader.
    """
    first, second, *_ = [*sorted(counts, reverse=True), 0, 0]
    return 0 if first - second > left else min(left, max(0, lead - (first - second)))


class Join:
    """Counts ballots against the answer that they would replace. Comparing answers may block."""

    def __init__(self, standing: Ballot, same: Callable[[Any, Any], bool], by_behaviour: bool = True):
        self.standing, self._same, self._by_behaviour = standing, same, by_behaviour
        self.groups: list[list[Ballot]] = []

    def alike(self, one: Ballot, other: Ballot) -> bool:
        if one.answer is None or other.answer is None:
            return one.answer is other.answer
        behaviours = [ballot.check.behaviour if ballot.check is not None else None for ballot in (one, other)]
        if self._by_behaviour and None not in behaviours:
            return behaviours[0] == behaviours[1]
        return one is other or bool(self._same(one.answer, other.answer))

    def add(self, ballot: Ballot) -> None:
        if ballot.answer is None:
            return
        for group in self.groups:
            if bool(group[0].check) == bool(ballot.check) and self.alike(group[0], ballot):
                group.append(ballot)
                return
        self.groups.append([ballot])

    @property
    def contenders(self) -> list[list[Ballot]]:
        """An answer that fails the verifier never stands against one that passes."""
        passing = [group for group in self.groups if group[0].check]
        return passing if passing or self.standing.check else self.groups

    @property
    def verified(self) -> bool:
        """Whether the verifier passes some answer, and not the standing one."""
        return not self.standing.check and any(group[0].check for group in self.groups)

    def needed(self, left: int) -> int:
        if self.verified:
            return 0
        counts = [len(group) for group in self.contenders]
        if self.standing.check is not None and not self.standing.check:
            # Every answer so far is known to be wrong: try harder before giving up, and stop at the first pass.
            return min(1, votes_needed(counts, left, 2 * LEAD))
        return votes_needed(counts, left)

    def winner(self, support: int = 1) -> Ballot:
        """The most votes win. A tie goes to the standing answer if it is among the leaders, else to the first of them.

        A different answer needs `support` votes, unless the verifier or the lack of any other speaks for it.
        """
        most = max(map(len, self.contenders), default=0)
        leaders = [group for group in self.contenders if len(group) == most]
        if len(leaders) > 1 or most < support:
            for group in leaders:
                if self.alike(group[0], self.standing):
                    return self._latest(group)
        if not leaders or (most < support and self.standing.answer is not None and not self.verified):
            return self.standing
        return self._latest(leaders[0])

    def decide(self, ballots: Sequence[Ballot]) -> Ballot:
        for ballot in ballots:
            self.add(ballot)
        return self.winner()

    def _latest(self, group: list[Ballot]) -> Ballot:
        # A revision that agrees with the standing answer may still be the better text, or the better program.
        return next((ballot for ballot in group if ballot is not self.standing), self.standing)
