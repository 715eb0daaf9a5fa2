"""Try wordings on drafts that are generated once, and keep the score of each."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextvars import copy_context
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import dspy
from dspy.utils.exceptions import LMError

from rrs_program import background
from rrs_program.errors import RRSError
from rrs_program.evaluation.runs.sample import sample_config, sampled
from rrs_program.module import RRSModule
from rrs_program.optimize.posing import asked_as
from rrs_program.optimize.scoring import Scorer, Trial, feedback, shown
from rrs_program.reflection import Reflection
from rrs_program.tasks import Grading, MetricError, OwnTask, task_of
from rrs_program.variants import wording_of
from rrs_program.writing.replay import Replay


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
    grading: Grading
    seed: int | None
    price: float
    tune_draft: bool
    allowed: int | None
    """The trials that the search may still make."""
    tried: Callable[[Wording], None]
    candidates: dict[str, Wording] = field(default_factory=dict)
    generated: int = 0
    tune_strategy: bool = False

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._replays: dict[str, Replay] = {}
        self.scorer = Scorer(self.grading)
        # A metric or a verifier may call a model. It gets the user's settings, not those of the proposer's search.
        self._users = {"lm": dspy.settings.lm or self.lm, "callbacks": list(dspy.settings.callbacks)}
        self._running: set[Future[Any]] = set()
        self.halted: Halt | None = None

    def __deepcopy__(self, memo: dict[int, Any]) -> "Bench":
        return self

    def candidate(self, module: RRSModule) -> Wording:
        key = repr((wording_of(module), vars(module.settings), bool(module.strategy)))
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
        where = f"problem {example.id} of {example.benchmark}"
        try:
            with dspy.context(**self._users):
                reflection, generated = self._reflect(module, example)
                with dspy.context(trace=None):
                    initial = self.scorer.grade(example, reflection.initial_answer, reflection.draft_answered)
                    final = self.scorer.grade(example, reflection.answer, reflection.answered)
        # None of these says anything of the wording.
        except MetricError as error:
            raise self.halt(f"{where}: {error}") from error
        except (LMError, RRSError, OSError) as error:
            raise self.halt(str(error)) from error
        except Exception as error:
            raise self.halt(f"{where}: the module or its verifier raised {type(error).__name__}: {error}") from error
        with_draft = self.tune_draft or self.tune_strategy
        tokens = sum(s.completion_tokens for s in reflection.steps if with_draft or s.phase != "initial" or s.fork)
        trial = Trial(initial, final, tokens, self.price, self.scorer)
        with self._lock:
            self.generated += generated
            if problem not in candidate.trials:
                candidate.trials[problem] = trial
                self.tried(candidate)
        answer = shown(example, reflection.answer)
        return dspy.Prediction(answer=answer, score=trial.score, feedback=feedback(trial, example, reflection))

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

    def _reflect(self, module: RRSModule, example: dspy.Example) -> tuple[Reflection, int]:
        """Also the tokens that were generated for it, and not replayed."""
        task = task_of(example)
        program = module.posed(asked_as(task, module), module.verifier or task.verifier(example, self.grading))
        inputs = task.inputs_of(example)  # Nothing else of the example goes in.
        if not isinstance(task, OwnTask):
            inputs = dict.fromkeys(program.task.inputs, example.problem)
        lm = sampled(self.lm, example, 0, self.seed)
        context = dspy.context(lm=lm, disable_history=True, rrs_logprobs=self.tune_strategy)
        with context, self._replays[example.problem].share() as share:
            reflection = self._wait(program.acall(**sample_config(program) | inputs)).reflection
        if failed := [branch.error for branch in reflection.branches if branch.error]:
            raise RRSError(f"a branch failed: {failed[0]}")
        return reflection, share.generated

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


class Tunable(dspy.Module):
    """A reasoning model has drafted a solution to `problem`, in one growing transcript.

    The instructions of `critique` are appended to that transcript after the marker [CRITIQUE], and ask the same model
    to examine its own draft. Those of `revise` follow the critique after [REVISE], and ask it for a corrected
    solution. Those of `program` follow the problem alone, and ask for Python that prints the answer. Those of
    `repair` follow the problem too, introduce a list of the checks that an unseen draft failed, and ask for another.
    The answer format is added separately. Good instructions fix wrong drafts and leave right ones alone.
    """

    def __init__(self, module: RRSModule, bench: Bench):
        super().__init__()
        self.module, self.bench = module.deepcopy(), bench
        # Optimisers pass over a compiled module, and so see only the predictors that are named here.
        self.module._compiled = True
        if bench.tune_draft:
            self.initial = self.module.initial
        if module.outline.reflects:
            self.critique = self.module.critique
            self.revise = self.module.revise
        if module.outline.programs:
            self.program = self.module.program
        if module.outline.repairs:
            self.repair = self.module.repair

    def forward(self, problem: str) -> dspy.Prediction:
        return self.bench.run(self.module, problem)
