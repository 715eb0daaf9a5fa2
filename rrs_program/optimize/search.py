"""Run one of DSPy's optimisers within a budget of trials."""

from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import dspy
from dspy.utils.callback import BaseCallback
from dspy.utils.exceptions import AdapterParseError, LMError

from rrs_program.optimize.bench import Bench, Halt, Tunable

OPTIMIZERS = ("gepa", "mipro", "copro")
_PATIENCE = 4  # Unreadable proposals in a row after which a search ends.


class Proposals(BaseCallback):
    """Watches the proposer. Left alone, GEPA spends its whole budget in silence on one that cannot be read."""

    def __init__(self, bench: Bench):
        self.bench = bench
        self.read = self.unreadable = self._in_a_row = 0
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
        self.read += exception is None
        self.unreadable += exception is not None
        self._in_a_row = 0 if exception is None else self._in_a_row + 1
        if self._in_a_row >= _PATIENCE:
            raise Halt("the proposer's replies could not be read")


def search(
    optimizer: str,
    program: Tunable,
    train: list[dspy.Example],
    validation: list[dspy.Example],
    *,
    proposer: dspy.BaseLM,
    proposals: Proposals,
    trials: int,
    threads: int,
    seed: int,
    log: Path,
) -> None:
    """The bench keeps the scores, so the result is there even if the optimiser never returns."""
    # The optimiser, and so the proposer, gets the problems without their answers.
    train, validation = (
        [dspy.Example(problem=example.problem).with_inputs("problem") for example in part]
        for part in (train, validation)
    )
    passes = max(2, trials // len(validation))
    # The optimisers print pages of their own, and a progress bar for every evaluation.
    with (
        log.open("a", encoding="utf-8", errors="replace") as file,
        redirect_stdout(file),
        redirect_stderr(file),
        dspy.context(lm=proposer, callbacks=[*dspy.settings.callbacks, proposals], trace=[]),
    ):
        try:
            if optimizer == "gepa":
                dspy.GEPA(
                    _with_feedback,
                    max_metric_calls=trials,
                    reflection_lm=proposer,
                    reflection_minibatch_size=min(len(train), 5),
                    num_threads=threads,
                    seed=seed,
                ).compile(program, trainset=train, valset=validation)
            elif optimizer == "mipro":
                dspy.MIPROv2(
                    _score,
                    auto=None,
                    num_candidates=max(2, min(12, passes // 2)),
                    max_bootstrapped_demos=0,
                    max_labeled_demos=0,
                    num_threads=threads,
                    seed=seed,
                ).compile(program, trainset=train, valset=validation, num_trials=passes, minibatch=False)
            else:
                each = passes // len(program.predictors())
                depth = 2 if each >= 6 else 1
                copro = dspy.COPRO(
                    proposer, _score, breadth=max(2, each // (2 * depth - 1)), depth=depth, init_temperature=1.0
                )
                copro.compile(program, trainset=validation, eval_kwargs={"num_threads": threads})
        except AdapterParseError as error:
            raise Halt("the proposer's replies could not be read") from error


def _score(example: dspy.Example, prediction: dspy.Prediction, trace: Any = None) -> float:
    return float(prediction.score)


def _with_feedback(gold: Any, prediction: Any, trace: Any = None, pred_name: Any = None, pred_trace: Any = None) -> Any:
    return dspy.Prediction(score=prediction.score, feedback=prediction.feedback)
