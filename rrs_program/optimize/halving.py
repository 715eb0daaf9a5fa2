"""RRS's own search. Many candidates try a few problems, and the better half go on to further ones."""

import math
import time
from collections import defaultdict
from dataclasses import dataclass

from rrs_program.optimize.bench import Examples
from rrs_program.optimize.changes import Change, changes_for
from rrs_program.optimize.clock import TRAINING, VALIDATION, Clock
from rrs_program.optimize.ledger import Ledger
from rrs_program.optimize.proposer import Proposer
from rrs_program.optimize.wording import Wording

_MOST_TO_LEARN_FROM = 16
_ROUNDS = 3
_FINALISTS = 2
_TIES_ASSUMED = 8
"""Are added to each candidate's problems, so that luck on a few counts for less than a lead on many."""


@dataclass
class Halving:
    ledger: Ledger
    proposer: Proposer | None
    clock: Clock
    trials: float
    """Those that it may still make."""

    def __post_init__(self) -> None:
        self._bench = self.ledger.bench
        self._start = self.ledger.best
        self._changes: dict[Wording, tuple[Change, ...]] = {self._start: ()}

    def run(self) -> str:
        """Leaves the winner as the ledger's best. Returns why it ended."""
        train, validation = self.ledger.train, self.ledger.validation
        self.trials -= 2 * len(validation)  # For the start and one finalist.
        # The proposer reads these problems and demonstrations come from them, so no candidate is judged on them.
        read = train[: min(_MOST_TO_LEARN_FROM, math.ceil(len(train) / 4))]
        field = self._first_field(read)
        if not field:
            return "there was nothing to change"

        waiting = train[len(read) :]
        for rounds_left in range(_ROUNDS, 0, -1):
            if done := self._try(field, waiting, rounds_left):
                begun = {example.problem for example in done}
                waiting = [example for example in waiting if example.problem not in begun]
                field = self._better_half(field)
                field += self._combined(field)
        if len(waiting) == len(train) - len(read):
            return "there were too few trials or minutes to try them"

        places = _FINALISTS if self.trials >= len(validation) else 1
        finalists = self._finalists(field)[:places]
        if not finalists:
            return "none showed promise on the training problems"
        self.ledger.validate(finalists, self.clock.at(VALIDATION))
        return f"{len(finalists)} of them reached validation"

    def _first_field(self, read: Examples) -> list[Wording]:
        module = self._start.module
        self.trials -= len(self._bench.run_all([self._start], read, self.clock.at(TRAINING)))
        changes = changes_for(module, self._bench.tuning.names(module), self._start.on(read), self.proposer)
        return [candidate for change in changes for candidate in self._child(self._start, change)]

    def _child(self, parent: Wording, change: Change) -> list[Wording]:
        """Empty if the search has had it before."""
        child = self._bench.candidate(change.applied_to(parent.module), parent, change.origin)
        if child in self._changes:
            return []
        self._changes[child] = (*self._changes[parent], change)
        return [child]

    def _try(self, field: list[Wording], waiting: Examples, rounds_left: int) -> Examples:
        """One round, with an equal share of the problems, the trials and the time that are left."""
        now = time.monotonic()
        seconds = self.clock.at(TRAINING) - now
        affordable = int(min(len(waiting), self.trials / (len(field) + 1)))
        if not field or affordable < 1 or seconds <= 0:
            return []
        batch = waiting[: math.ceil(affordable / rounds_left)]
        done = self._bench.run_all([self._start, *field], batch, now + seconds / rounds_left)
        self.trials -= len(done) * (len(field) + 1)
        return done

    def _better_half(self, field: list[Wording]) -> list[Wording]:
        """Of each part, or the many cheap thresholds would crowd out the rest. None that trails the start goes on."""
        rivals: defaultdict[tuple[str, ...], list[Wording]] = defaultdict(list)
        for candidate in self._ranked(field):
            rivals[self._parts(candidate)].append(candidate)
        kept = [candidate for group in rivals.values() for candidate in group[: math.ceil(len(group) / 2)]]
        return [candidate for candidate in self._ranked(kept) if self._gain(candidate) >= 0]

    def _combined(self, field: list[Wording]) -> list[Wording]:
        """The leader, with the best change that it lacks."""
        ahead = [candidate for candidate in field if self._gain(candidate) > 0]
        for other in ahead[1:]:
            for change in self._changes[other]:
                if change.part not in self._parts(ahead[0]):
                    return self._child(ahead[0], change)
        return []

    def _finalists(self, field: list[Wording]) -> list[Wording]:
        """The leader, then any combination that has had no round, then the next.

        One that only ties with the start has its chance too, unless it has made no difference at all.
        """
        tried = [candidate for candidate in field if self._gain(candidate) or self._gain(candidate, "tokens")]
        untried = [candidate for candidate in field if not candidate.trials]
        return [*tried[:1], *untried, *tried[1:]]

    def _ranked(self, field: list[Wording]) -> list[Wording]:
        """A tie in the score goes to the one that holds to the rules more often, and then to the cheaper."""
        return sorted(field, key=lambda c: (-self._gain(c), -self._gain(c, "holds"), self._gain(c, "tokens")))

    def _gain(self, candidate: Wording, measure: str = "score") -> float:
        """Over the start, on the training problems that it has tried."""
        tried = [example for example in self.ledger.train if example.problem in candidate.trials]
        pairs = zip(candidate.on(tried), self._start.on(tried), strict=True)
        total = math.fsum(getattr(own, measure) - getattr(other, measure) for own, other in pairs)
        return round(total / (len(tried) + _TIES_ASSUMED), 9)

    def _parts(self, candidate: Wording) -> tuple[str, ...]:
        return tuple(change.part for change in self._changes[candidate])
