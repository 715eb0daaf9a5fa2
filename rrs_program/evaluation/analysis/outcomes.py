"""What became of a result, in the words that the page and MLflow filter by."""

from collections.abc import Iterable

from rrs_program.evaluation.analysis.overview import Summary
from rrs_program.evaluation.analysis.scores import CUT_OFF, Score
from rrs_program.evaluation.runs import Result

NOTABLE = {"fixed", "broke", "rose", "fell", "error"}
_FOR_SCORES = {"fixed": "rose", "broke": "fell", "right": "top score", "wrong": "lower score"}
_ORDER = ("fixed", "broke", "cut off", "ended cut off", "error", "forced", "right", "wrong")


def choices(summaries: Iterable[Summary]) -> list[str]:
    summaries = list(summaries)
    return list(dict.fromkeys(_word(name, summary) for name in _ORDER for summary in summaries))


def outcomes(result: Result, summary: Summary) -> list[str]:
    last, first = _values(result, summary)
    if last is None:
        return ["error"]
    flags = {
        "right": last >= summary.scale.high,
        "wrong": last < summary.scale.high,
        "fixed": first is not None and last > first,
        "broke": first is not None and last < first,
        "cut off": result.draft_cut_off,
        "ended cut off": not result.draft_cut_off and result.finish_reason in CUT_OFF,
        "forced": any(step.forced for step in result.steps),
    }
    return [_word(name, summary) for name, holds in flags.items() if holds]


def scores(result: Result, summary: Summary) -> list[str | None]:
    """The final answer's and the draft's. None where there is none, or the run knows only right and wrong."""
    return [score_text(value) if summary.scores and value is not None else None for value in _values(result, summary)]


def score_text(value: float) -> str:
    return f"{value + 0.0:.4g}" if abs(value) < 1000 else f"{value:,.0f}"


def _values(result: Result, summary: Summary) -> tuple[float | None, float | None]:
    """As the tables count them."""
    if not summary.scale.low:
        return result.value, result.initial_value
    score = Score.of(result).on(summary.scale)
    return score.value, score.initial


def _word(name: str, summary: Summary) -> str:
    return _FOR_SCORES.get(name, name) if summary.scores else name
