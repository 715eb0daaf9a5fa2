"""The state of one call: its steps, its notes, and the tokens that its branches may still spend."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import dspy

from rrs_program.engines import background
from rrs_program.reflect.join import Ballot, Check, Join
from rrs_program.reflection import Branch, Reflection
from rrs_program.settings import Settings
from rrs_program.tasks.formats import Values
from rrs_program.tasks.task import Task
from rrs_program.transcript import Step
from rrs_program.writing.phase import Outcome, Phase, Place

Verifier = Callable[[Values, dspy.Prediction], Any]
Same = Callable[[Any, Any], bool]


@dataclass(frozen=True)
class Path:
    """A path through the cycle, as far as its latest answer."""

    end: Outcome
    values: Values | None
    kind: str = "draft"
    critique: Outcome | None = None

    @property
    def sound(self) -> bool | None:
        return (self.critique.values or {}).get("sound") if self.critique else None


class Result(dspy.Prediction):
    """A prediction that shows its reflection in a notebook."""

    def _repr_html_(self) -> str:
        return str(self.reflection._repr_html_())


@dataclass
class Cycle:
    task: Task
    settings: Settings
    inputs: Values
    verifier: Verifier | None = None
    same: Same | None = None
    log: list[list[Step]] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    stopped: str = ""

    def __post_init__(self) -> None:
        self.inputs = self.task.bind(self.inputs)
        self.problem = self.task.problem(self.inputs)

    def place(self, **where: Any) -> Place:
        return Place(self.task, self.settings, log=self.log, **where)

    @property
    def spent(self) -> int:
        return sum(step.completion_tokens for steps in self.log for step in steps)

    async def run(self, phase: Phase, place: Place, **inputs: str) -> Outcome:
        outcome = await phase.run(place, **inputs)
        where = (f"round {place.round + 1}: " if place.round else "") + (
            f"fork {place.fork + 1}: " if place.fork else ""
        )
        self.notes += [where + note for note in outcome.notes]
        return outcome

    async def draft(
        self, phase: Phase, round: int = 0, fork: int = 0, most: int | None = None, mark: float | None = None
    ) -> Ballot:
        """Start a path."""
        place = self.place(mark=mark or self.settings.shares[0], most=most, fork=fork, round=round)
        draft = await self.run(phase, place, problem=self.problem)
        if not fork and draft.transcript.budget < self.settings.budget:
            self.notes.append(f"the context shortened the budget to {draft.transcript.budget} tokens")
        return await self.ballot(Path(draft, draft.values))

    async def ballot(self, path: Path) -> Ballot:
        """The path's answer, with the verifier's word on it."""
        check = None
        if self.verifier and path.values is None:
            check = Check(False)
        elif self.verifier and path.values is not None:
            result = await background.in_thread(self.verifier, dict(self.inputs), dspy.Prediction(**path.values))
            result = await result if inspect.isawaitable(result) else result
            check = result if isinstance(result, Check) else Check(bool(result))
        return Ballot(self.task.answer(path.values), check, path)

    def join(self, standing: Ballot) -> Join:
        return Join(standing, self.same or self.task.same, by_behaviour=self.same is None)

    async def differ(self, one: Ballot, other: Ballot) -> bool:
        if one is other or (isinstance(one.answer, str) and one.answer == other.answer):
            return False
        # Two programs can pass the same tests and still be two programs.
        return not await background.in_thread(Join(one, self.same or self.task.same, False).alike, one, other)

    async def result(self, first: Ballot, final: Ballot) -> dspy.Prediction:
        self.branches.sort(key=lambda branch: (branch.round, branch.fork))
        critique = final.source.critique
        if final.answer is None:
            self.notes.append("no phase gave a readable answer")
        steps = [step for steps in self.log for step in steps]
        reflection = Reflection(
            initial_answer=first.answer,
            answer=final.answer,
            critique=critique.text if critique else next((b.critique for b in self.branches if b.critique), ""),
            changed=await self.differ(first, final),
            _steps=tuple(sorted(steps, key=lambda step: (step.round, step.fork))),
            branches=tuple(self.branches),
            stopped=self.stopped,
            notes=tuple(self.notes),
            draft_cut_off=first.source.end.cut_off,
            passed=None if final.check is None else bool(final.check),
        )
        return Result(**(final.source.values or dict.fromkeys(self.task.outputs)), reflection=reflection)
