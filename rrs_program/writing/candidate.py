"""The one value that travels through the phases."""

import math
from dataclasses import dataclass, field
from typing import Any, Self

from rrs_program.tasks import Check, Values, verify
from rrs_program.tasks.verifier import FULL_SCORE, VerifierTimeout
from rrs_program.transcript import Step, Transcript, evolve
from rrs_program.writing.budget import Budget
from rrs_program.writing.call import Call


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """A path so far: its transcript, its answer, its check and what it has spent. Each move makes a new one."""

    call: Call
    transcript: Transcript
    budget: Budget

    # Where it stands.
    round: int = 0
    fork: int = 0
    in_foreground: bool = True
    """Whether its branch began while no other ran. A stream shows only those, so that texts do not interleave."""
    log: list[list[Step]] = field(default_factory=list)
    """The steps of the move that makes it, a list for each phase."""

    # For the next phase's cue.
    remarks: tuple[str, ...] = ()
    """Such as a fork's focus, or a verifier's findings."""
    tool_reply: str = ""
    """For the critic, in place of its cue."""
    wants_verdict: bool | None = None
    """Whether the critic must say if the answer stands. None leaves that to the task."""

    # What has been found.
    phase: str = ""
    """The last one: `draft`, `critique`, `revision` or `program`."""
    skipped: str = ""
    """Why its move came to nothing, if it did. It then has no vote."""
    written: str = ""
    """All that the model wrote on its branch, with the thinking."""
    solution: str = ""
    """What the latest draft or revision said after its thinking; its thinking, if it said nothing else."""
    cut_off: bool = False
    values: Values | None = None
    """The outputs that the solution gives, by name."""
    probability: float | None = None
    """What the model's log-probabilities say of them."""
    errors: tuple[str, ...] = ()
    """Why outputs that it gave failed validation. A forced answer may since have taken their place."""
    check: Check | None = None
    critique: str | None = None
    """This branch's."""
    sound: bool | None = None
    """The critique's verdict, if it was asked for one."""

    @classmethod
    def start(cls, call: Call) -> Self:
        """A path with nothing on it yet."""
        settings = call.settings
        transcript = Transcript(inline=settings.placement == "inline", reopen_thinking=settings.reopen_thinking)
        return cls(call, transcript, Budget(settings, settings.budget))

    @property
    def answer(self) -> Any:
        """The output's value, or a dict of several. None if there is none, or if it is an optional output's null."""
        return self.call.task.answer(self.values)

    @property
    def answered(self) -> bool:
        return self.values is not None

    @property
    def tokens(self) -> int:
        """Those generated on its path."""
        return self.budget.spent

    @property
    def vote(self) -> Any:
        """The part of the answer that the join compares, in the same form."""
        voted = self.call.voted
        if voted is self.call.task or self.values is None:
            return self.answer
        return voted.answer({name: self.values[name] for name in voted.outputs})

    @property
    def passed(self) -> bool | None:
        """None without a verifier."""
        if self.check is None:
            return None
        return bool(self.check)

    @property
    def score(self) -> float | None:
        if self.check is None:
            return None
        return self.check.score

    @property
    def holds(self) -> bool:
        """Whether there is an answer, and no verifier has failed it."""
        return self.answered and self.passed is not False

    @property
    def rank(self) -> tuple[bool, float]:
        """By the verifier: a pass comes before any failure, and then a higher score before a lower one or none."""
        if self.score is None:
            return bool(self.passed), -math.inf
        return bool(self.passed), self.score

    @property
    def good_enough(self) -> bool:
        """Whether it reaches a threshold given by the user. As in `dspy.Refine`, a bare pass counts as full marks."""
        threshold = self.call.settings.threshold
        if threshold is None or not self.passed:
            return False
        if self.score is None:
            return threshold <= FULL_SCORE
        return threshold <= self.score

    async def checked(self) -> Self:
        """With the verifier's word on a new answer."""
        call = self.call
        if not call.verifier or self.phase == "critique":
            return self
        seconds = call.settings.verifier_timeout
        try:
            check = await verify(call.verifier, call.inputs, self.values, call.settings.threshold, seconds)
        except VerifierTimeout as error:  # Often the answer's own fault, as with a query that never ends.
            self.note(f"{error}, so the {self.phase} counts as failed")
            check = Check(False, f"The check was still running after {seconds:g} s.")
        return evolve(self, check=check)

    def note(self, text: str) -> None:
        if self.fork:
            text = f"fork {self.fork + 1}: {text}"
        if self.round:
            text = f"round {self.round + 1}: {text}"
        self.call.notes.append(text)

    def __repr__(self) -> str:
        return f"Candidate(round={self.round}, fork={self.fork}, answer={self.answer!r}, tokens={self.tokens})"
