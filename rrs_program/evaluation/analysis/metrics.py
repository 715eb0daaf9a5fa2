"""The figures of each named metric, for a run that has several."""

from dataclasses import dataclass
from statistics import fmean

from rrs_program.evaluation.analysis import statistics
from rrs_program.evaluation.analysis.rows import Comparison, Measured, Row
from rrs_program.evaluation.analysis.scores import Scores, paired
from rrs_program.evaluation.analysis.statistics import Scale
from rrs_program.evaluation.analysis.verdict import key_of
from rrs_program.evaluation.runs.records import top_score


@dataclass(frozen=True)
class _OfMetric:
    scores: dict[str, Scores]
    """By arm."""
    scale: Scale


def measure(rows: list[Row], scores: dict[str, Scores], control: str) -> None:
    """Fill in `by_metric` for the rows of one benchmark. Each metric has a scale of its own."""
    every = [score for own in scores.values() for samples in own.values() for score in samples.values()]
    for name in dict.fromkeys(name for score in every for name in score.scores):
        metric = _of_metric(name, scores, {score.scores[name] for score in every if name in score.scores})
        for row in rows:
            if measured := _measured(row, metric, control):
                row.by_metric[name] = measured


def _of_metric(name: str, scores: dict[str, Scores], values: set[float]) -> _OfMetric:
    scale = Scale(min(values | {0.0}), top_score(values))
    by_arm: dict[str, Scores] = {arm: {} for arm in scores}
    for arm, own in scores.items():
        for problem, samples in own.items():
            known = {number: score for number, score in samples.items() if score.value is not None}
            by_arm[arm][problem] = {
                number: score._replace(value=score.scores[name]).on(scale)
                for number, score in known.items()
                if name in score.scores
            }
    return _OfMetric(by_arm, scale)


def _measured(row: Row, metric: _OfMetric, control: str) -> Measured | None:
    own = metric.scores.get(row.arm, {})
    shares = [fmean(score.value or 0.0 for score in samples.values()) for samples in own.values() if samples]
    if not shares:
        return None
    mean = statistics.accuracy(shares, row.independent_samples, metric.scale)
    if not row.by_metric:  # The first metric's comparison is the row's own, and is not tested twice.
        return Measured(mean, row.comparisons.get(key_of(control)))
    seen, _ = paired(own, metric.scores.get(control, {}), scale=metric.scale)
    return Measured(mean, Comparison(control, seen) if seen and row.arm != control else None)
