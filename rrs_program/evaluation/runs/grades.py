"""Put grades on the results of one problem."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextvars import copy_context
from itertools import chain, groupby, islice
from typing import Any

import dspy

from rrs_program.errors import RRSError, changed_model
from rrs_program.evaluation.grading import grade, metric
from rrs_program.evaluation.methods import METHODS
from rrs_program.evaluation.runs.digests import digest
from rrs_program.evaluation.runs.records import Result
from rrs_program.evaluation.runs.requests import Unit
from rrs_program.evaluation.runs.store import Run
from rrs_program.progress import ProgressBar
from rrs_program.tasks import Grade, Grading, MetricError, OwnTask, Values, task_of
from rrs_program.tasks.values import plain
from rrs_program.transcript import excerpt
from rrs_program.writing.replay import Refused, Replay

METRIC_ERROR = "metric_error"
_MOST_THREADS = 32
Marked = tuple[Result, Result | RRSError | None]
Outputs = tuple[Values | None, Values | None]
"""The final ones and the draft's, with their types."""


def grade_answer(example: dspy.Example, answer: str | None, grading: Grading, whole_reply: bool = False) -> Grade:
    """A user's method may give a whole reply, from which the answer must first be taken."""
    if whole_reply and answer:
        right = metric(example, dspy.Prediction(answer=answer), tolerance=grading.tolerance, sandbox=grading.sandbox)
        return Grade(right, "correct" if right else "wrong_answer")
    return grade(example, answer, tolerance=grading.tolerance, sandbox=grading.sandbox)


def measured(task: OwnTask, example: dspy.Example, values: Values | None, grading: Grading, replay: Replay) -> Grade:
    """The metric's grade, unless one of its own requests failed: it may have caught the error, and given 0."""
    with replay.share() as share:
        try:
            grade = task.score(example, values, grading)
        except MetricError:
            if not share.failure and not replay.refused:
                raise
    if replay.refused:
        raise Refused("the run has reached its limit of cost")
    if share.failure:
        raise changed_model(share.failure) or MetricError(f"a request of the metric failed: {share.failure}")
    return grade


class Grader:
    """It remembers its grades: most methods give the same answer, and a metric that is a model might not agree."""

    def __init__(self, example: dspy.Example, grading: Grading, replay: Replay):
        self.example = example
        self.grading = grading
        self.task = task_of(example)
        self._replay = replay
        self._grades: dict[Any, Grade | MetricError] = {}

    def mark(self, result: Result, reflects: bool, own: bool, outputs: Outputs | None = None) -> None:
        """Without `outputs`, those that the result has stored."""
        if isinstance(self.task, OwnTask):
            last, first = outputs or map(self.task.restored, (result.outputs, result.initial_outputs))
            final, initial = self._scored(self.task, last), self._scored(self.task, first) if reflects else None
            result.scores = self._by_metric(self.task, last, final)
        else:
            final = self._graded(result.answer, own and not reflects)
            initial = self._graded(result.initial_answer, False) if reflects else None
        result.status, result.error = "ok", None
        result.correct, result.grade, result.score = final.correct, final.verdict, final.score
        result.feedback = excerpt(final.feedback)
        result.initial_correct, result.initial_score = (initial.correct, initial.score) if initial else (None, None)

    def _graded(self, answer: str | None, whole_reply: bool) -> Grade:
        if (key := (answer, whole_reply)) not in self._grades:
            self._grades[key] = grade_answer(self.example, answer, self.grading, whole_reply)
        return self._known(key)

    def _by_metric(self, task: OwnTask, values: Values | None, first: Grade) -> dict[str, float]:
        scores: dict[str, float] = {}
        for name, function in self.grading.metrics:
            grade = self._scored(task.measured_by(function), values, name) if scores else first
            scores[name] = grade.score or 0.0
        return scores

    def _scored(self, task: OwnTask, values: Values | None, name: str = "") -> Grade:
        if (key := (name, digest(plain(values)))) not in self._grades:
            try:
                self._grades[key] = measured(task, self.example, values, self.grading, self._replay)
            except MetricError as error:
                self._grades[key] = MetricError(f"{name}: {error}") if name else error
        return self._known(key)

    def _known(self, key: Any) -> Grade:
        if isinstance(known := self._grades[key], MetricError):
            raise known
        return known


def mark_again(
    run: Run, grader_for: Callable[[Unit], Grader | None], progress: bool, *, errors_too: bool, concurrency: int = 8
) -> Iterator[Marked]:
    """Each stored result, in order, with a copy that has today's grade, or with why it has none.

    With `errors_too`, so have the answers on which the metric had failed.
    """
    programs = run.info.programs
    context = copy_context()  # A metric may use DSPy's settings.

    def again(results: list[Result]) -> list[Marked]:
        grader = grader_for(results[0].key[:3])
        return [(result, context.copy().run(marked, result, grader)) for result in results]

    def marked(result: Result, grader: Grader | None) -> Result | RRSError | None:
        has_answer = result.status == "ok" or (errors_too and result.grade == METRIC_ERROR)
        if grader is None or not has_answer:
            return None
        fresh = result.model_copy()
        own = result.method not in METHODS or result.arm in programs
        try:
            grader.mark(fresh, result.initial_correct is not None, own)
        except RRSError as error:
            return error
        return fresh

    def pairs() -> Iterator[Marked]:
        samples = (list(results) for _, results in groupby(run.results(), lambda result: result.key[:3]))
        while batch := list(islice(samples, 256)):
            yield from chain.from_iterable(pool.map(again, batch))

    total = sum(1 for _ in run.results())
    with ThreadPoolExecutor(min(concurrency, _MOST_THREADS)) as pool, ProgressBar(progress) as bar:
        yield from bar.track(pairs(), total, description="Grading")
