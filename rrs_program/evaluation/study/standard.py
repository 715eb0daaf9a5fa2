"""What the study calls right. A metric may give scores, and then only the top score is."""

from dataclasses import dataclass

from rrs_program.evaluation.analysis.settings import signature_is_inferred
from rrs_program.evaluation.runs import Result, Run
from rrs_program.evaluation.runs.records import top_score


@dataclass(frozen=True)
class Standard:
    top: float
    scores: bool
    """Whether the metric gave anything but right and wrong."""
    outputs: frozenset[str] | None
    """The names of all the outputs that methods gave, if the signature does not say which fields are gold."""

    @classmethod
    def of(cls, run: Run) -> "Standard":
        values: set[float] = set()
        outputs: set[str] = set()
        for result in run.results():
            values.update(value for value in (result.value, result.initial_value) if value is not None)
            outputs.update(result.outputs or ())
        return cls(
            top_score(values), not values <= {0.0, 1.0}, frozenset(outputs) if signature_is_inferred(run) else None
        )

    def right(self, result: Result) -> bool:
        return bool(result.correct) if result.score is None else self._is_top(result.score, result.answer)

    def wrong_draft(self, result: Result) -> bool:
        if result.initial_score is None:
            return result.initial_correct is False
        return not self._is_top(result.initial_score, result.initial_answer)

    @property
    def note(self) -> str:
        return f" An answer counts as wrong if it scored under {self.top:g}." if self.scores else ""

    def _is_top(self, score: float, answer: str | None) -> bool:
        return answer is not None and score >= self.top  # No answer is stored as 0, which may be the top.
