"""Run one of DSPy's optimisers within a budget of trials."""

import threading
from concurrent.futures import Future
from contextlib import redirect_stderr, redirect_stdout
from contextvars import copy_context
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback
from dspy.utils.exceptions import AdapterParseError, LMError

from rrs_program.optimize.bench import Bench, Halt, Tunable

OPTIMIZERS = ("gepa", "mipro", "copro", "none")
Examples = list[dspy.Example]
_UNREADABLE = "the proposer's replies could not be read"
_PATIENCE = 4  # Unreadable proposals in a row after which a search ends.


class Proposals(BaseCallback):
    """Watches the proposer. Left alone, GEPA spends its whole budget in silence on one that cannot be read."""

    def __init__(self, bench: Bench):
        self.bench = bench
        self.unreadable = self._in_a_row = 0
        self._calls: set[str] = set()

    def on_module_start(self, call_id: str, instance: Any, inputs: dict[str, Any]) -> None:
        if type(instance) is dspy.Predict:  # The phases are subclasses.
            self._calls.add(call_id)

    def on_module_end(self, call_id: str, outputs: Any, exception: Exception | None = None) -> None:
        if call_id not in self._calls:
            return
        self._calls.remove(call_id)
        if isinstance(exception, LMError):
            raise self.bench.halt(f"the proposer failed: {exception}") from exception
        self.unreadable += exception is not None
        self._in_a_row = 0 if exception is None else self._in_a_row + 1
        if self._in_a_row >= _PATIENCE:
            raise Halt(_UNREADABLE)


@dataclass
class Search:
    """The bench keeps the scores, so the result is there even if the optimiser never returns."""

    optimizer: str
    proposer: dspy.BaseLM
    proposals: Proposals
    trials: int
    threads: int
    seed: int

    def run(self, program: Tunable, train: Examples, validation: Examples, log: Path) -> str:
        """Returns why it ended."""
        # The optimiser, and so the proposer, gets the problems without their answers.
        parts = [[dspy.Example(problem=e.problem).with_inputs("problem") for e in part] for part in (train, validation)]
        ended: Future[None] = Future()

        def work() -> None:
            try:
                ended.set_result(getattr(self, f"_{self.optimizer}")(program, *parts))
            except BaseException as error:
                ended.set_exception(error)

        # The optimisers print pages of their own, and a progress bar for every evaluation.
        with (
            log.open("a", encoding="utf-8", errors="replace") as file,
            redirect_stdout(file),
            redirect_stderr(file),
            dspy.context(lm=self.proposer, callbacks=[*dspy.settings.callbacks, self.proposals], trace=[]),
        ):
            # On a thread of its own, because an interrupted optimiser first waits for all its running trials.
            thread = threading.Thread(target=copy_context().run, args=[work], daemon=True)
            thread.start()
            try:
                ended.result()
            except KeyboardInterrupt:
                program.bench.halt("interrupted")
                thread.join(5)
                raise
            except AdapterParseError:
                return _UNREADABLE
            except Halt as halt:
                if program.bench.halted:
                    raise
                return str(halt)
        return "the optimizer finished"

    def _gepa(self, program: Tunable, train: Examples, validation: Examples) -> None:
        dspy.GEPA(
            _with_feedback,
            max_metric_calls=self.trials,
            reflection_lm=self.proposer,
            reflection_minibatch_size=min(len(train), 5),
            skip_perfect_score=program.bench.scorer.range[1] == 1,  # It takes any score from 1 up for perfect.
            num_threads=self.threads,
            seed=self.seed,
        ).compile(program, trainset=train, valset=validation)

    def _mipro(self, program: Tunable, train: Examples, validation: Examples) -> None:
        passes = self.trials // len(validation)
        dspy.MIPROv2(
            _score,
            auto=None,
            num_candidates=max(2, min(12, passes // 2)),
            max_bootstrapped_demos=0,
            max_labeled_demos=0,
            num_threads=self.threads,
            seed=self.seed,
        ).compile(program, trainset=train, valset=validation, num_trials=passes, minibatch=False)

    def _copro(self, program: Tunable, train: Examples, validation: Examples) -> None:
        # At each depth COPRO tries every wording so far again. It learns from scores alone, so needs no train part.
        each = self.trials // len(validation) // len(program.predictors())
        depth = 1 if each < 6 else 2 if each < 60 else 3
        breadth = max(2, min(10, each // sum(range(depth + 1))))
        copro = dspy.COPRO(self.proposer, _score, breadth=breadth, depth=depth, init_temperature=1.0)
        copro.compile(program, trainset=validation, eval_kwargs={"num_threads": self.threads})


def _score(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    return float(prediction.score)


def _with_feedback(gold: Any, prediction: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> Any:
    return dspy.Prediction(score=prediction.score, feedback=prediction.feedback)
