"""The token budget: of a path, of each phase on it, and of all branches together."""

from dataclasses import dataclass
from typing import Self

from rrs_program.settings import Settings
from rrs_program.transcript import evolve

# The room left for cues when the context limits the budget. It is fixed, so that a draft is the same for any wording.
_CUES = 256
_SMALLEST_BRANCH = 8


@dataclass(frozen=True)
class Budget:
    """Every count runs from the start of the path, so whatever a phase leaves rolls forward."""

    settings: Settings
    tokens: int
    """What the path may generate, whichever models write it."""
    spent: int = 0
    branch_end: int | None = None
    """Where the branch's part of the total budget ends."""
    phase_start: int = 0
    phase_end: int = 0
    reserved: int = 0
    """The phase's last tokens, kept back for a forced answer."""

    @property
    def left(self) -> int:
        """What the next request may generate."""
        return self.phase_end - self.reserved - self.spent

    def after(self, tokens: int) -> Self:
        return evolve(self, spent=self.spent + tokens)

    def within(self, room: int) -> Self:
        """Shrunk to what the context has room for."""
        return evolve(self, tokens=min(self.tokens, room - min(_CUES, room // 4)))

    def for_phase(self, phase: str, round: int) -> Self:
        """The draft has its share, and the rounds divide the other two."""
        (draft, critique, revision), rounds = self.settings.split, self.settings.rounds
        if self.settings.drafts_whole and phase != "initial":
            return self._of_the_rest(phase, rounds - round)
        start = draft + round * (critique + revision) / rounds
        share = {"initial": self.settings.draft_share, "critique": start + critique / rounds}.get(phase)
        budget = evolve(self, phase_start=self.spent)._up_to(share or start + (critique + revision) / rounds)
        if phase == "critique" and self.branch_end is not None:  # It leaves the revision its part of the branch's.
            part = int((self.branch_end - self.spent) * critique / (critique + revision))
            return evolve(budget, phase_end=min(budget.phase_end, self.spent + part))
        return budget

    def whole(self) -> Self:
        """For a phase that no other follows."""
        return self._up_to(1.0)

    def reserving(self, tokens: int) -> Self:
        """A reserve is at most a quarter of the phase."""
        return evolve(self, reserved=min(tokens, (self.phase_end - self.phase_start) // 4))

    def for_forcing(self, answer: int, thinking: int) -> Self:
        """Release the reserve. The answer has the tokens that it needs, and its thinking what was reserved for that."""
        tokens = max(answer, self.reserving(answer + thinking).reserved)
        return evolve(self, phase_end=min(self.phase_end, self.spent + tokens), reserved=0)

    def for_branch(self, allowance: int | None) -> Self:
        return evolve(self, branch_end=None if allowance is None else self.spent + allowance)

    def divide(self, committed: int, branches: int, smallest: int = 0) -> tuple[int, int | None]:
        """How many more branches the total budget has room for, and the allowance of each."""
        if self.settings.total_budget is None or branches < 1:
            return branches, None
        free = self.settings.total_budget - committed
        branches = min(branches, free // max(smallest, _SMALLEST_BRANCH))
        return branches, free // max(branches, 1)

    @property
    def total(self) -> int:
        """The most that a cycle may spend with all its forks."""
        forks, draft = self.settings.forks, self.settings.split[0]
        return self.settings.total_budget or round(self.tokens * (1 + (forks - 1) * (1 - draft)))

    def _of_the_rest(self, phase: str, rounds: int) -> Self:
        """After a draft that might have taken it all, the shares divide what is left."""
        _, critique, revision = self.settings.split
        rest, to_come = self.whole().phase_end - self.spent, rounds * (critique + revision)
        part = critique / to_come if phase == "critique" else revision / (to_come - critique)
        if phase == "critique" and self.tokens - self.spent < self.tokens * critique:
            part = 0  # A few words of critique and of revision would only put the answer at risk.
        return evolve(self, phase_start=self.spent, phase_end=self.spent + round(rest * part))

    def _up_to(self, share: float) -> Self:
        end = round(self.tokens * share)
        return evolve(self, phase_end=end if self.branch_end is None else min(end, self.branch_end))
