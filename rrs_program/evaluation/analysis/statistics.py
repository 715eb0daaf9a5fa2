"""Intervals and tests whose unit is the problem. `docs/statistics.md` gives the reasons and their coverage.

A few dozen problems often show no spread at all: nothing fixed, nothing broken. A plain t interval then has no
width. So every variance here is taken with two made-up problems added, one at each end of the possible range.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
from scipy import optimize, stats

ALPHA = 0.05
POWER = 0.8
SMALLEST_OF_INTEREST = 0.02
_Z = float(stats.norm.isf(ALPHA / 2))


class Scale(NamedTuple):
    """The range of a run's scores: 0 to 1, or wider if a metric has gone beyond that."""

    low: float = 0.0
    high: float = 1.0

    @property
    def width(self) -> float:
        return self.high - self.low


SHARES = Scale()


@dataclass(frozen=True)
class Estimate:
    """A mean score, or a difference of two, with its 95% interval."""

    value: float
    low: float
    high: float
    problems: int
    scale: Scale = field(default=SHARES, kw_only=True)

    @property
    def factor(self) -> int:
        """For showing it: 100 for percent and points, and 1 where scores are not shares."""
        return 100 if self.scale == SHARES else 1


@dataclass(frozen=True)
class Difference(Estimate):
    p: float
    """Two-sided, from the same statistic as the interval: under 0.05 exactly when that leaves out zero."""
    variance: float
    """Of the problems' own differences."""


def accuracy(scores: Sequence[float], independent_samples: int, scale: Scale = SHARES) -> Estimate:
    """Wilson's interval at the effective sample size. A score is one problem's mean over its samples.

    With one right or wrong sample a problem this is Wilson's interval itself.
    """
    if scale != SHARES:
        seen = accuracy([(score - scale.low) / scale.width for score in scores], independent_samples)
        value, low, high = (scale.low + scale.width * share for share in (seen.value, seen.low, seen.high))
        return Estimate(value, low, high, seen.problems, scale=scale)
    problems, mean = len(scores), math.fsum(scores) / len(scores)
    padded = np.append(scores, [0.0, 1.0])
    size = min(float(problems * padded.mean() * (1 - padded.mean()) / padded.var()), independent_samples)
    # scipy's Wilson interval takes only whole counts.
    centre = (size * mean + _Z**2 / 2) / (size + _Z**2)
    half = _Z * math.sqrt(size * mean * (1 - mean) + _Z**2 / 4) / (size + _Z**2)
    return Estimate(mean, min(mean, max(0.0, centre - half)), max(mean, min(1.0, centre + half)), problems)


def difference(differences: Sequence[float], scale: Scale = SHARES) -> Difference:
    """A t interval on each problem's paired difference, with one problem wholly fixed and one wholly broken added.

    With one sample a problem this is Bonett and Price's interval for paired proportions, with t in place of z.
    """
    test = stats.ttest_1samp(np.append(differences, [-scale.width, scale.width]), 0.0)
    low, high = np.clip(test.confidence_interval(1 - ALPHA), -scale.width, scale.width)
    return Difference(
        value=math.fsum(differences) / len(differences),
        low=float(low),
        high=float(high),
        problems=len(differences),
        p=float(test.pvalue),
        variance=float(np.var(differences)),
        scale=scale,
    )


def holm(p_values: Sequence[float]) -> list[float]:
    """Holm's adjusted p-values, in the order given."""
    order = np.argsort(p_values)
    adjusted = np.empty(len(order))
    adjusted[order] = np.maximum.accumulate(np.asarray(p_values)[order] * np.arange(len(order), 0, -1))
    return [min(1.0, float(p)) for p in adjusted]


def more_problems(seen: Difference) -> tuple[int, float]:
    """About how many more problems would detect a difference four times in five, and the size of that difference.

    The size is the one seen. Where that is next to nothing it is two points, or less once two are ruled out.
    """
    if seen.scale != SHARES:
        width = seen.scale.width
        shares = {name: getattr(seen, name) / width for name in ("value", "low", "high")}
        more, size = more_problems(replace(seen, **shares, variance=seen.variance / width**2, scale=SHARES))
        return more, size * width
    size = max(abs(seen.value), min(SMALLEST_OF_INTEREST, (seen.high - seen.low) / 4))
    # Problems that all tie show no variance, but a true difference would bring some.
    variance = max(seen.variance, (size - abs(seen.value)) * (1 - size))

    def margin(problems: float) -> float:
        needed = stats.t.isf(ALPHA / 2, problems + 1) + stats.norm.ppf(POWER)
        return float(problems * size - needed * math.sqrt(problems * variance + 2 + 2 * size**2))

    more = max(1, math.ceil(optimize.brentq(margin, 1, 1e15)) - seen.problems)
    step = 10 ** max(0, len(str(more)) - 2)
    return math.ceil(more / step) * step, size
