"""How names and figures are written, wherever they are shown."""

import math
from typing import Any

from rrs_program.evaluation.analysis import statistics
from rrs_program.evaluation.analysis.rows import Comparison, Measured
from rrs_program.evaluation.analysis.verdict import points


def label(value: Any) -> str:
    """A name on one line, with whatever does not print spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))


def accuracy_text(seen: statistics.Estimate | None) -> str:
    if seen is None:
        return "-"
    style = ".1f" if seen.factor == 100 else ".3g" if seen.scale.width < 100 else ",.0f"
    return "{} [{}, {}]".format(*(format(seen.factor * end, style) for end in (seen.value, seen.low, seen.high)))


def metric_texts(measured: Measured | None) -> tuple[str, str]:
    """Its mean, and its difference from the control."""
    if measured is None:
        return "-", "-"
    return accuracy_text(measured.mean), difference_text(measured.comparison)


def seconds_text(seconds: float | None) -> str:
    return "-" if seconds is None else f"{seconds:,.{2 if seconds < 10 else 1}f}"


def dollars(cost: float | None) -> str:
    """With three figures, however small."""
    if cost is None:
        return "unknown"
    return f"${cost:,.{max(2, 2 - math.floor(math.log10(cost))) if cost else 2}f}"


def difference_text(comparison: Comparison | None) -> str:
    if comparison is None:
        return "-"
    return interval_text(comparison.difference, "*" if comparison.significant else "")


def interval_text(seen: statistics.Difference, mark: str = "") -> str:
    value, low, high = (points(end, seen.factor) for end in (seen.value, seen.low, seen.high))
    return f"{value}{mark} [{low}, {high}]"
