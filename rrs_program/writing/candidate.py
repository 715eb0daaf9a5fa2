"""The one value that travels through the phases, and the call that it belongs to."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self

from rrs_program.reflection import Branch
from rrs_program.settings import Settings
from rrs_program.tasks import Check, Task, Values, Verifier, verify
from rrs_program.tasks.task import CALL_OPTIONS
from rrs_program.tasks.verifier import FULL_SCORE, VerifierTimeout
from rrs_program.tasks.voting import voted_part
from rrs_program.transcript import Step, Transcript, evolve
from rrs_program.writing.budget import Budget
from rrs_program.writing.tools import Toolbox

Same = Callable[[Any, Any], bool]


class Call:
    """One call of a module: what it was given, and the record that all its branches add to."""

    def __init__(
        self,
        task: Task,
        settings: Settings,
        given: Values,
        verifier: Verifier | None = None,
        same: Same | None = None,
        tools: Toolbox | None = None,
    ):
        self.task, self.settings, self.verifier, self.same, self.tools = task, settings, verifier, same, tools
        self.voted = voted_part(task, settings.vote_on)
        """The task with only the outputs that the join compares."""
        self.inputs = task.bind(given)
        self.problem = task.problem(self.inputs)
        self.overrides = {name: given[name] for name in CALL_OPTIONS if name in given and name not in task.inputs}
        """Passed on to every phase, as to any predictor."""
        self.log: list[list[Step]] = []
        """The steps of each phase, even if it failed or was aborted."""
        self.branches: list[Branch] = []
        self.candidates: list[Candidate] = []
        """Where each branch ended."""
        self.notes: list[str] = []
        self.stopped = ""
        self.watch: Callable[[Any, str], None] | None = None
        """Is told a `Generation` and the text of its request: at the request's end and, if `live`, as it grows."""
        self.live = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: Any) -> None:
        """Each candidate points back here, so their tokens would stay in memory until Python's next full collection."""
        self.candidates.clear()

    @property
    def spent(self) -> int:
        return sum(step.completion_tokens for steps in self.log for step in steps)

    def start(self) -> "Candidate":
        """A path with nothing on it yet."""
        # With reflection switched off, the draft still has only its share, and so is the same draft.
        settings = self.settings if self.settings.rounds else self.settings.model_copy(update={"rounds": 1})
        transcript = Transcript(inline=settings.placement == "inline", reopen_thinking=settings.reopen_thinking)
        return Candidate(self, transcript, Budget(settings, settings.budget))


@dataclass(frozen=True, eq=False, repr=False)
class Candidate:
    """A path through the cycle so far: its transcript, its answer, and what it has spent. A phase makes a new one."""

    call: Call
    transcript: Transcript
    budget: Budget
    round: int = 0
    fork: int = 0
    remarks: tuple[str, ...] = ()
    """For the next phase's cue: a fork's focus, a verifier's findings."""
    tool_reply: str = ""
    """For the critic, in place of its cue."""
    phase: str = ""
    """The last one: `draft`, `critique`, `revision` or `program`."""
    skipped: bool = False
    """Whether that phase had no room to write."""
    solution: str = ""
    """What the latest draft or revision said after its thinking; its thinking, if it said nothing else."""
    cut_off: bool = False
    values: Values | None = None
    """The outputs that the solution gives."""
    probability: float | None = None
    """What the model's log-probabilities say of them."""
    errors: tuple[str, ...] = ()
    """Why outputs that it gave failed validation. A forced answer may since have taken their place."""
    check: Check | None = None
    critique: str | None = None
    """This branch's."""
    sound: bool | None = None
    """The critique's verdict, if it was asked for one."""

    @property
    def answer(self) -> Any:
        """None if there is none, or if it is an optional output's null."""
        return self.call.task.answer(self.values)

    @property
    def answered(self) -> bool:
        """Without an answer, a candidate has no vote."""
        return self.values is not None

    @property
    def vote(self) -> Any:
        """The part of the answer that the join compares, in the same form."""
        voted = self.call.voted
        if voted is self.call.task or self.values is None:
            return self.answer
        return voted.answer({name: self.values[name] for name in voted.outputs})

    @property
    def score(self) -> float | None:
        return None if self.check is None else self.check.score

    @property
    def rank(self) -> tuple[bool, float]:
        """By the verifier: a pass comes before any failure, and then a higher score before a lower one or none."""
        return bool(self.check), -math.inf if self.score is None else self.score

    @property
    def good_enough(self) -> bool:
        """Whether it reaches a threshold given by the user. As in `dspy.Refine`, a bare pass counts as full marks."""
        threshold, score = self.call.settings.threshold, FULL_SCORE if self.score is None else self.score
        return threshold is not None and bool(self.check) and score >= threshold

    @property
    def passed(self) -> bool | None:
        return None if self.check is None else bool(self.check)

    @property
    def holds(self) -> bool:
        """Whether there is an answer, and no verifier has failed it."""
        return self.answered and self.passed is not False

    def forked(self, round: int, fork: int, allowance: int | None = None, remarks: tuple[str, ...] = ()) -> Self:
        budget = self.budget.for_branch(allowance)
        return evolve(self, round=round, fork=fork, budget=budget, remarks=remarks, critique=None, sound=None)

    async def checked(self) -> Self:
        """With the verifier's word on a new answer."""
        call = self.call
        if not call.verifier or self.phase == "critique":
            return self
        threshold, seconds = call.settings.threshold, call.settings.verifier_timeout
        try:
            check = await verify(call.verifier, call.inputs, self.values, threshold, seconds)
        except VerifierTimeout as error:  # Often the answer's own fault, as with a query that never ends.
            self.note(f"{error}, so the {self.phase} counts as failed")
            check = Check(False, f"The check was still running after {seconds:g} s.")
        return evolve(self, check=check)

    def note(self, text: str) -> None:
        round, fork = (f"{name} {n + 1}: " if n else "" for name, n in (("round", self.round), ("fork", self.fork)))
        self.call.notes.append(round + fork + text)

    def __repr__(self) -> str:
        return f"Candidate(round={self.round}, fork={self.fork}, answer={self.answer!r}, spent={self.budget.spent})"
