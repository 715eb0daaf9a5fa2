"""Try wordings on drafts that are generated once, and keep the score of each."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

import dspy
from dspy.utils.exceptions import LMError

from rrs_program import background
from rrs_program.errors import RRSError
from rrs_program.evaluation.runs import Unit
from rrs_program.evaluation.runs.sample import sample_config, sampled
from rrs_program.module import RRSModule
from rrs_program.optimize.posing import asked_as
from rrs_program.optimize.scoring import Asked, Scorer, Trial, feedback, shown, winning_move
from rrs_program.optimize.wording import Tuning, Wording, texts_of
from rrs_program.reflection import Reflection
from rrs_program.tasks import Grading, MetricError, OwnTask, task_of
from rrs_program.writing.replay import Replay

Examples = list[dspy.Example]
_ALWAYS_BEGUN = 4


class Halt(BaseException):
    """Ends the search. Optimisers turn an ordinary exception into a score of zero, and go on."""


@dataclass
class Bench:
    lm: dspy.BaseLM
    examples: dict[str, dspy.Example]
    replay_for: Callable[[Unit], Replay]
    grading: Grading
    threads: int
    seed: int | None = None
    price: float = 0.0
    tuning: Tuning = field(default_factory=Tuning)
    tried: Callable[[Wording], None] = lambda candidate: None
    candidates: dict[str, Wording] = field(default_factory=dict)
    generated: int = 0

    def __post_init__(self) -> None:
        self._lock = threading.Lock()
        self._replays: dict[str, Replay] = {}
        self.scorer = Scorer(self.grading)
        # A metric or a verifier may call a model. It gets the user's settings, not those of the proposer's search.
        self._users = {"lm": dspy.settings.lm or self.lm, "adapter": dspy.settings.adapter}
        self._running: set[Future[Any]] = set()
        self.halted: Halt | None = None
        self.allowed = math.inf
        """The trials that may still be made."""
        self._until = math.inf
        self._paces: list[float] = []
        """Of each `run_all`, the seconds for a problem."""

    def __deepcopy__(self, memo: dict[int, Any]) -> "Bench":
        return self

    def candidate(self, module: RRSModule, parent: Wording | None = None, origin: str = "") -> Wording:
        """One that is known keeps the parent that it had."""
        demos = [predictor.demos for predictor in module.predictors()]
        key = repr((texts_of(module), demos, vars(module.settings), bool(module.strategy)))
        with self._lock:
            if key not in self.candidates:
                kept = module.with_options()
                kept._compiled = False
                self.candidates[key] = Wording(len(self.candidates), kept, parent, origin)
            return self.candidates[key]

    def run(self, candidate: Wording, problem: str, module: RRSModule | None = None) -> dspy.Prediction:
        """One trial. The prediction has the answer, the score and the feedback.

        `module` is an optimiser's own copy of the candidate, whose predictors it looks for in the trace.
        """
        example = self.examples[problem]
        self._charge(candidate, example)
        where = f"problem {example.id} of {example.benchmark}"
        trace: list[Any] = []
        try:
            with dspy.context(**self._users):
                with dspy.context(trace=trace):
                    reflection = self._reflect(module or candidate.module, example)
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
        if module and dspy.settings.trace is not None:
            dspy.settings.trace.extend(trace)

        steps = [s for s in reflection.steps if self.tuning.changes_drafts or s.phase != "initial" or s.fork]
        tokens = sum(step.completion_tokens for step in steps)
        trial = Trial(initial, final, tokens, self.price, self.scorer, reflection.passed is not False)
        trial.feedback = feedback(trial, example, reflection)
        trial.asked = Asked.all_in(trace)
        trial.won_by = winning_move(reflection)
        with self._lock:
            if problem not in candidate.trials:
                candidate.trials[problem] = trial
                self.tried(candidate)
        return dspy.Prediction(answer=shown(example, reflection.answer), score=trial.score, feedback=trial.feedback)

    def run_all(self, candidates: Sequence[Wording], examples: Examples, until: float = math.inf) -> Examples:
        """Try them all on each problem, while the server still holds its prompt. Returns the problems that were begun.

        After the first few, no problem is begun that would be expected to end after `until`.
        """
        first, *others = candidates
        seconds: list[float] = []

        start = time.monotonic()

        def try_all(place: int, example: dspy.Example) -> bool:
            began = time.monotonic()
            end = max(began + fmean(seconds or [0.0]), start + place * min(self._paces, default=0.0))
            if place > _ALWAYS_BEGUN and end > until:
                return False
            self._run_once(first, example)
            for future in [trials.submit(copy_context().run, self._run_once, other, example) for other in others]:
                future.result()
            seconds.append(time.monotonic() - began)
            return True

        # Enough problems to fill a batch while they draft, and few enough for their prompts to stay in the cache.
        problems = ThreadPoolExecutor(math.ceil(self.threads / min(4, len(others) or 1)))
        trials = ThreadPoolExecutor(self.threads)
        try:
            futures = [problems.submit(copy_context().run, try_all, *numbered) for numbered in enumerate(examples, 1)]
            done = [example for example, future in zip(examples, futures, strict=True) if future.result()]
        finally:
            problems.shutdown(wait=False, cancel_futures=True)
            trials.shutdown(wait=False, cancel_futures=True)
        self._paces.append((time.monotonic() - start) / len(done))
        return done

    @contextmanager
    def limited(self, trials: int, until: float) -> Iterator[None]:
        """For an optimiser that keeps to no limit itself. A trial beyond either raises `Halt`."""
        self.allowed = trials
        self._until = until
        try:
            yield
        finally:
            self.allowed = self._until = math.inf

    def halt(self, why: str) -> Halt:
        """Abort the trials that are running, and refuse any more."""
        self.halted = self.halted or Halt(why)
        for future in list(self._running):
            future.cancel()
        return self.halted

    def count(self, tokens: int) -> None:
        with self._lock:
            self.generated += tokens

    def _run_once(self, candidate: Wording, example: dspy.Example) -> None:
        if example.problem not in candidate.trials:
            self.run(candidate, example.problem)

    def _charge(self, candidate: Wording, example: dspy.Example) -> None:
        with self._lock:
            if self.halted:
                raise self.halted
            if time.monotonic() > self._until:
                raise Halt("the time is spent")
            if example.problem not in candidate.started:
                if self.allowed < 1:
                    raise Halt("the budget of trials is spent")
                self.allowed -= 1
                candidate.started.add(example.problem)
            if example.problem not in self._replays:
                self._replays[example.problem] = self.replay_for((example.benchmark, example.id, 0))

    def _reflect(self, module: RRSModule, example: dspy.Example) -> Reflection:
        task = task_of(example)
        program = module.posed(asked_as(task, module), module.verifier or task.verifier(example, self.grading))
        inputs = task.inputs_of(example)  # Nothing else of the example goes in.
        if not isinstance(task, OwnTask):
            inputs = dict.fromkeys(program.task.inputs, example.problem)
        lm = sampled(self.lm, example, 0, self.seed)
        context = dspy.context(lm=lm, disable_history=True, rrs_logprobs=self.tuning.strategy)
        with context, self._replays[example.problem].share() as share:
            reflection: Reflection = self.wait(program.acall(**sample_config(program) | inputs)).reflection
        self.count(share.generated)
        if failed := [branch.error for branch in reflection.branches if branch.error]:
            raise RRSError(f"a branch failed: {failed[0]}")
        return reflection

    def wait(self, coroutine: Any) -> Any:
        """Its result. `halt` aborts it."""
        self._running.add(future := background.submit(coroutine))
        if self.halted:
            future.cancel()
        try:
            return future.result()
        except CancelledError:
            raise self.halted or Halt("interrupted") from None
        finally:
            self._running.discard(future)
