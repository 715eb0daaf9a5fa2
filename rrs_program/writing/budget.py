"""The token budget of a path, and of each phase on it."""

from dataclasses import dataclass
from typing import Self

from rrs_program.settings import Settings
from rrs_program.transcript import evolve

# The room left for cues when the context limits the budget. It is fixed, so that a draft is the same for any wording.
_CUES = 256


@dataclass(frozen=True)
class Budget:
    """Every count runs from the start of the path, so whatever a phase leaves rolls forward."""

    settings: Settings
    tokens: int
    """What the path may generate, whichever models write it."""
    spent: int = 0
    rounds: int = 1
    """Those that divide what the draft leaves."""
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

    def given(self, tokens: int) -> Self:
        """For a path whose first tokens another has paid for."""
        branch_end = None if self.branch_end is None else self.branch_end + tokens
        return evolve(self, spent=self.spent + tokens, branch_end=branch_end)

    def within(self, room: int) -> Self:
        """Shrunk to what the context has room for."""
        cues = min(_CUES, room // 4)
        return evolve(self, tokens=min(self.tokens, room - cues))

    def for_branch(self, allowance: int | None, rounds: int) -> Self:
        if allowance is None:
            return evolve(self, rounds=rounds, branch_end=None)
        return evolve(self, rounds=rounds, branch_end=self.spent + allowance)

    def for_phase(self, phase: str, round: int) -> Self:
        budget = evolve(self, phase_start=self.spent)
        if phase == "initial":
            return budget._up_to(self.settings.draft_share)
        if phase not in ("critique", "revise"):
            return budget.whole()
        if self.settings.drafts_whole:
            return budget._part_of_the_rest(phase, round)
        return budget._fixed_share(phase, round)

    def whole(self) -> Self:
        """For a phase that no other follows."""
        return self._up_to(1.0)

    def reserving(self, tokens: int) -> Self:
        """A reserve is at most a quarter of the phase."""
        quarter = (self.phase_end - self.phase_start) // 4
        return evolve(self, reserved=min(tokens, quarter))

    def for_forcing(self, answer: int, thinking: int) -> Self:
        """Release the reserve. The answer has the tokens that it needs, and its thinking what was reserved for that."""
        tokens = max(answer, self.reserving(answer + thinking).reserved)
        return evolve(self, phase_end=min(self.phase_end, self.spent + tokens), reserved=0)

    def _fixed_share(self, phase: str, round: int) -> Self:
        """The draft has had its share, and the rounds divide the other two."""
        draft, critique, revision = self.settings.split
        start = draft + round * (critique + revision) / self.rounds
        if phase != "critique":
            return self._up_to(start + (critique + revision) / self.rounds)
        budget = self._up_to(start + critique / self.rounds)
        if self.branch_end is None:
            return budget
        # It leaves the revision its part of the branch's allowance.
        part = int((self.branch_end - self.spent) * critique / (critique + revision))
        return evolve(budget, phase_end=min(budget.phase_end, self.spent + part))

    def _part_of_the_rest(self, phase: str, rounds_done: int) -> Self:
        """After a draft that might have taken it all, the shares divide what is left."""
        _, critique, revision = self.settings.split
        to_come = (self.rounds - rounds_done) * (critique + revision)
        if phase != "critique":
            part = revision / (to_come - critique)
        elif self.tokens - self.spent < self.tokens * critique:
            part = 0  # A few words of critique and of revision would only put the answer at risk.
        else:
            part = critique / to_come
        rest = self.whole().phase_end - self.spent
        return evolve(self, phase_end=self.spent + round(rest * part))

    def _up_to(self, share: float) -> Self:
        end = round(self.tokens * share)
        if self.branch_end is not None:
            end = min(end, self.branch_end)
        return evolve(self, phase_end=end)
