"""What a search has found so far: its draft, and where each branch has ended."""

from dspy.utils.exceptions import LMError

from rrs_program.reflection import Branch, RuleResult
from rrs_program.search.places import Place, place_of
from rrs_program.writing.candidate import Candidate


class Record:
    def __init__(self) -> None:
        self.draft: Candidate | None = None
        """The one whose answer is A0."""
        self._ends: dict[Place, Candidate] = {}
        self._failures: dict[Place, tuple[str, LMError]] = {}
        self._overcome = 0

    def add(self, candidate: Candidate) -> None:
        """A revision takes the place of its critique."""
        place = place_of(candidate)
        if self.draft is None and candidate.phase == "draft" and place == Place(0, 0):
            self.draft = candidate
        else:
            self._ends[place] = candidate

    def add_failure(self, place: Place, kind: str, error: LMError) -> None:
        self._ends.pop(place, None)
        self._failures[place] = (kind, error)

    @property
    def failure_count(self) -> int:
        return len(self._failures)

    def overcome(self, failures: int) -> None:
        """A branch that began after so many failures has been written."""
        self._overcome = max(self._overcome, failures)

    def begin_with(self, draft: Candidate) -> None:
        self.draft = draft
        self._ends.clear()
        self._failures.clear()
        self._overcome = 0

    @property
    def ends(self) -> list[Candidate]:
        """By round and fork."""
        return [self._ends[place] for place in sorted(self._ends)]

    @property
    def candidates(self) -> list[Candidate]:
        if self.draft is None:
            return self.ends
        return [self.draft, *self.ends]

    @property
    def answers(self) -> list[Candidate]:
        """The candidates without the critiques, which only keep an earlier answer."""
        return [candidate for candidate in self.candidates if candidate.phase != "critique"]

    def branches(self, winner: Candidate) -> list[Branch]:
        branches = [_branch(end, winner) for end in self.ends]
        for place, (kind, error) in self._failures.items():
            branches.append(Branch(place.round, place.fork, kind, error=str(error)))
        return sorted(branches, key=lambda branch: (branch.round, branch.fork))

    @property
    def failure(self) -> LMError | None:
        """The error of the last round, if every one of its branches failed and nothing was written since."""
        if self.failure_count <= self._overcome:
            return None
        last_round = max(place.round for place in self._failures)
        if any(place.round >= last_round for place in self._ends):
            return None
        first = min(place for place in self._failures if place.round == last_round)
        return self._failures[first][1]


def _branch(end: Candidate, winner: Candidate) -> Branch:
    return Branch(
        round=end.round,
        fork=end.fork,
        kind=end.phase,
        answer=end.answer,
        critique=end.critique or "",
        sound=end.sound,
        passed=end.passed,
        checks={name: RuleResult(check.passed, check.feedback, check.score) for name, check in end.checks.items()},
        output=end.output if end.phase == "program" else "",
        won=(place_of(end), end.phase) == (place_of(winner), winner.phase),
    )
