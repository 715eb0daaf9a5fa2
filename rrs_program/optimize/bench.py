"""Try wordings on drafts that are generated once, and keep the score of each."""

import copy
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import dspy
from dspy.utils.exceptions import LMError

from rrs_program.engines import background
from rrs_program.errors import RRSError
from rrs_program.evaluation.runs.grades import grade_answer
from rrs_program.evaluation.runs.sample import sample_config, sampled
from rrs_program.module import RRSModule
from rrs_program.optimize.scoring import Trial, feedback
from rrs_program.tasks import MATHEMATICS, Rules, Task, task_for_kind
from rrs_program.transcript import as_text
from rrs_program.variants import wording_of
from rrs_program.writing.replay import Replay


def asked_as(example: dspy.Example, module: RRSModule) -> Task:
    """A module with the default kind of signature takes each problem's own."""
    task = task_for_kind(example.kind)
    return task if module.task.kind == MATHEMATICS.kind != task.kind else module.task


class Halt(BaseException):
    """Ends the search. Optimisers turn an ordinary exception into a score of zero, and go on."""


@dataclass
class Wording:
    number: int
    """0 for the wording that the search began with."""
    module: RRSModule
    trials: dict[str, Trial] = field(default_factory=dict)
    """By the problem's text."""
    started: set[str] = field(default_factory=set)
    """The problems that the budget has been charged for. DSPy submits a slow trial a second time."""

    @property
    def wording(self) -> dict[str, str]:
        return wording_of(self.module)

    def on(self, examples: Sequence[dspy.Example]) -> list[Trial]:
        return [self.trials[example.problem] for example in examples if example.problem in self.trials]

    def score(self, examples: Sequence[dspy.Example]) -> float | None:
        """None until it has been tried on all of them."""
        trials = self.on(examples)
        return fmean(trial.score for trial in trials) if len(trials) == len(examples) else None


@dataclass
class Bench:
    lm: dspy.BaseLM
    examples: dict[str, dspy.Example]
    replay_for: Callable[[dspy.Example], Replay]
    rules: Rules
    seed: int | None
    price: float
    tune_draft: bool
    allowed: int | None
    """The trials that the search may still make."""
    tried: Callable[[Wording], None]
    candidates: dict[str, Wording] = field(default_factory=dict)
    generated: int = 0

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._replays: dict[str, Replay] = {}
        self._grades: dict[tuple[str, str | None], bool] = {}
        self._running: set[Future[Any]] = set()
        self.halted: Halt | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Bench":
        return self

    def candidate(self, module: RRSModule) -> Wording:
        key = repr(wording_of(module))
        with self._lock:
            if key not in self.candidates:
                kept = module.with_options()
                kept._compiled = False
                self.candidates[key] = Wording(len(self.candidates), kept)
            return self.candidates[key]

    def run(self, module: RRSModule, problem: str) -> dspy.Prediction:
        """One trial. The prediction has the answer, the score and the feedback."""
        example, candidate = self.examples[problem], self.candidate(module)
        with self._lock:
            if self.allowed is not None and problem not in candidate.started:
                if self.allowed < 1:
                    raise Halt("the budget of trials is spent")
                self.allowed -= 1
                candidate.started.add(problem)
            if self.halted:
                raise self.halted
            if problem not in self._replays:
                self._replays[problem] = self.replay_for(example)
        program = copy.copy(module)  # The same predictors, so that the optimiser finds them in the trace.
        program.task = asked_as(example, module)
        program.verifier = module.verifier or task_for_kind(example.kind).verifier(example, self.rules)
        lm = sampled(self.lm, example, 0, self.seed)
        try:
            with dspy.context(lm=lm, disable_history=True), self._replays[problem].share() as share:
                inputs = sample_config(program) | dict.fromkeys(program.task.inputs, problem)
                reflection = self._wait(program.acall(**inputs)).reflection
            if failed := [branch.error for branch in reflection.branches if branch.error]:
                raise RRSError(f"a branch failed: {failed[0]}")
            was_right, is_right = (self._grade(example, a) for a in (reflection.initial_answer, reflection.answer))
        except (LMError, RRSError, OSError) as error:
            raise self.halt(str(error)) from error  # A server's failure says nothing of the wording.
        tokens = sum(s.completion_tokens for s in reflection.steps if self.tune_draft or s.phase != "initial" or s.fork)
        trial = Trial(was_right, is_right, tokens, self.price)
        with self._lock:
            self.generated += share.generated
            if problem not in candidate.trials:
                candidate.trials[problem] = trial
                self.tried(candidate)
        answer = as_text(reflection.answer)
        return dspy.Prediction(answer=answer, score=trial.score, feedback=feedback(trial, reflection))

    def run_all(self, candidates: list[Wording], examples: list[dspy.Example], threads: int) -> None:
        def one(example: dspy.Example) -> None:
            for candidate in candidates:  # One after the other, while the server still holds the draft.
                self.run(candidate.module, example.problem)

        pool = ThreadPoolExecutor(threads)
        try:
            with dspy.context(trace=None):
                for future in [pool.submit(copy_context().run, one, example) for example in examples]:
                    future.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    def halt(self, why: str) -> Halt:
        """Abort the trials that are running, and refuse any more."""
        self.halted = self.halted or Halt(why)
        for future in list(self._running):
            future.cancel()
        return self.halted

    def _wait(self, coroutine: Any) -> Any:
        self._running.add(future := background.submit(coroutine))
        if self.halted:
            future.cancel()
        try:
            return future.result()
        except CancelledError:
            raise self.halted or Halt("interrupted") from None
        finally:
            self._running.discard(future)

    def _grade(self, example: dspy.Example, answer: Any) -> bool:
        key = (example.problem, as_text(answer))
        if key not in self._grades:
            self._grades[key] = grade_answer(example, key[1], self.rules).correct
        return self._grades[key]


class Tunable(dspy.Module):
    """A reasoning model has drafted a solution to `problem`, in one growing transcript.

    The instructions of `critique` are appended to that transcript after the marker [CRITIQUE], and ask the same model
    to examine its own draft. Those of `revise` follow the critique after [REVISE], and ask it for a corrected
    solution. The answer format is added separately. Good instructions fix wrong drafts and leave right ones alone.
    """

    def __init__(self, module: RRSModule, bench: Bench):
        super().__init__()
        self.module, self.bench = module.deepcopy(), bench
        # Optimisers pass over a compiled module, and so see only the predictors that are named here.
        self.module._compiled = True
        if bench.tune_draft:
            self.initial = self.module.initial
        self.critique, self.revise = self.module.critique, self.module.revise

    def forward(self, problem: str) -> dspy.Prediction:
        return self.bench.run(self.module, problem)
