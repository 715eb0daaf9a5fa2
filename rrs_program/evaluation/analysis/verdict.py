"""The run's one planned comparison, in one sentence."""

import math
from dataclasses import dataclass
from typing import Literal

from rrs_program.evaluation.analysis import statistics
from rrs_program.evaluation.analysis.statistics import Difference

CONTROL = "base-forced"


@dataclass(frozen=True)
class Verdict:
    """The first `rrs` arm, or else `rrs-auto`, against the control, over all benchmarks. Differences are shares."""

    outcome: Literal["helps", "hurts", "cannot_tell", "none"]
    sentence: str
    complete: bool
    arm: str | None = None
    difference: float | None = None
    low: float | None = None
    high: float | None = None
    p: float | None = None
    problems: int = 0
    more_problems: int | None = None


def key_of(control: str) -> str:
    """Under which a row has its comparison with that arm."""
    return control.replace("-", "_")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def points(share: float, factor: int = 100) -> str:
    """A signed difference, in points or else as it is. A bound near zero keeps the digits that show its side."""
    if abs(share) < 1e-12:
        return "0.0"
    if factor == 1:
        return f"{share:+.3g}" if abs(share) < 100 else f"{share:+,.0f}"
    return f"{100 * share:+.1f}" if abs(share) >= 0.0005 else f"{100 * share:+.1g}"


def amount(seen: Difference, value: float) -> str:
    return points(value, seen.factor) + " points" * (seen.factor == 100)


def interval(seen: Difference) -> str:
    return f"95% interval {points(seen.low, seen.factor)} to {points(seen.high, seen.factor)}"


def price(ratio: float | None) -> str:
    """What a method spends, given its tokens over the control's."""
    if ratio is None:
        return ""
    if ratio >= 2:
        return f", for {ratio:.1f} times the tokens"
    percent = round(100 * abs(ratio - 1))
    return f", for {percent}% {'more' if ratio > 1 else 'fewer'} tokens" if percent else ", for as many tokens"


def decide(
    arm: str | None,
    seen: Difference | None,
    gaps: str,
    token_ratio: float | None = None,
    control: str = CONTROL,
    cause: str = "reflection",
) -> Verdict:
    """`gaps` says what an incomplete run lacks. `cause` is all that sets the arm apart from its control."""
    ending = f"; the run is incomplete ({gaps})." if gaps else "."
    if seen is None:
        return Verdict("none", f"No verdict: it needs graded results of both rrs and {control}{ending}", not gaps, arm)
    figures = (
        f"{arm} scores {amount(seen, seen.value)} against {control} on {count(seen.problems, 'problem')} "
        f"({interval(seen)}){price(token_ratio)}"
    )
    outcome: Literal["helps", "hurts", "cannot_tell"]
    more = None
    if seen.low > 0 or seen.high < 0:
        outcome = "helps" if seen.low > 0 else "hurts"
        sentence = f"{cause.capitalize()} {outcome}: {figures}"
    else:
        outcome = "cannot_tell"
        more, size = statistics.more_problems(seen)
        wanted = "that size" if math.isclose(size, abs(seen.value)) else amount(seen, size)[1:]
        small = max(-seen.low, seen.high) < statistics.SMALLEST_OF_INTEREST * seen.scale.width
        sentence = (
            f"Cannot tell yet whether {cause} helps: {figures}. "
            f"{'Any difference is small, and one' if small else 'A difference'} "
            f"of {wanted} would take about {count(more, 'more problem')} to show"
        )
    return Verdict(
        outcome, sentence + ending, not gaps, arm, seen.value, seen.low, seen.high, seen.p, seen.problems, more
    )
