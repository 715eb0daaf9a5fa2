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
    token_ratio: float | None = None
    """The arm's generated tokens over the control's."""
    cost_ratio: float | None = None
    """The same in dollars, which count the prompts too."""
    best_arm: str | None = None
    """Another arm, if its gain is significant and the largest."""


@dataclass(frozen=True)
class Price:
    """What an arm spends, over what its control does."""

    tokens: float | None = None
    cost: float | None = None

    @property
    def text(self) -> str:
        parts = [_ratio(self.tokens, "tokens", "fewer", "many"), _ratio(self.cost, "money", "less", "much")]
        return " and ".join(filter(None, parts))


@dataclass(frozen=True)
class Contender:
    arm: str
    seen: Difference
    price: Price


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


def _ratio(ratio: float | None, noun: str, less: str, much: str) -> str:
    if ratio is None:
        return ""
    if ratio >= 2:
        return f"{ratio:.1f} times the {noun}"
    percent = round(100 * abs(ratio - 1))
    return f"{percent}% {'more' if ratio > 1 else less} {noun}" if percent else f"as {much} {noun}"


def _figures(one: Contender, control: str) -> str:
    seen = one.seen
    price = f", for {one.price.text}" if one.price.text else ""
    return (
        f"{one.arm} scores {amount(seen, seen.value)} against {control} on {count(seen.problems, 'problem')} "
        f"({interval(seen)}){price}"
    )


def decide(
    arm: str | None,
    planned: Contender | None,
    gaps: str,
    control: str = CONTROL,
    cause: str = "reflection",
    best: Contender | None = None,
) -> Verdict:
    """`gaps` says what an incomplete run lacks. `cause` is all that sets the arm apart from its control."""
    ending = f"; the run is incomplete ({gaps})." if gaps else "."
    if best:
        ending += f" The largest clear gain is another method's: {_figures(best, control)}."
    best_arm = best.arm if best else None
    if planned is None:
        sentence = f"No verdict: it needs graded results of both rrs and {control}{ending}"
        return Verdict("none", sentence, not gaps, arm, best_arm=best_arm)
    seen, figures = planned.seen, _figures(planned, control)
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
        outcome=outcome,
        sentence=sentence + ending,
        complete=not gaps,
        arm=arm,
        difference=seen.value,
        low=seen.low,
        high=seen.high,
        p=seen.p,
        problems=seen.problems,
        more_problems=more,
        token_ratio=planned.price.tokens,
        cost_ratio=planned.price.cost,
        best_arm=best_arm,
    )
