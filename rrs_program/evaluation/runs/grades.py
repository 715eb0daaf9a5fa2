"""Put grades on the results of one problem."""

from typing import Any

import dspy

from rrs_program.evaluation.grading import grade, metric
from rrs_program.evaluation.runs.digests import digest
from rrs_program.evaluation.runs.records import Result
from rrs_program.tasks import Grade, Grading, MetricError, OwnTask, Values, task_of
from rrs_program.tasks.values import plain
from rrs_program.transcript import excerpt

METRIC_ERROR = "metric_error"
Outputs = tuple[Values | None, Values | None]
"""The final ones and the draft's, with their types."""


def grade_answer(example: dspy.Example, answer: str | None, grading: Grading, whole_reply: bool = False) -> Grade:
    """A user's method may give a whole reply, from which the answer must first be taken."""
    if whole_reply and answer:
        right = metric(example, dspy.Prediction(answer=answer), tolerance=grading.tolerance, sandbox=grading.sandbox)
        return Grade(right, "correct" if right else "wrong_answer")
    return grade(example, answer, tolerance=grading.tolerance, sandbox=grading.sandbox)


class Grader:
    """It remembers its grades: most methods give the same answer, and a metric that is a model might not agree."""

    def __init__(self, example: dspy.Example, grading: Grading):
        self.example, self.grading, self.task = example, grading, task_of(example)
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
                self._grades[key] = task.score(self.example, values, self.grading)
            except MetricError as error:
                self._grades[key] = MetricError(f"{name}: {error}") if name else error
        return self._known(key)

    def _known(self, key: Any) -> Grade:
        if isinstance(known := self._grades[key], MetricError):
            raise known
        return known
