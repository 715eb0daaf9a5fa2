"""The study's statistics: means with intervals, and agreement between two raters."""

import sys
from collections import Counter, defaultdict
from collections.abc import Iterable
from statistics import fmean

from rrs_program.evaluation.analysis.statistics import accuracy

Marks = Iterable[tuple[str, float]]
"""Each with the id of its problem. Marks on one problem are not independent, so the problem is the unit."""


def _by_problem(marks: Marks) -> list[float]:
    groups = defaultdict(list)
    for problem, mark in marks:
        groups[problem].append(mark)
    return [fmean(group) for group in groups.values()]


def mean_score(marks: Marks) -> str:
    """A mean of marks from 1 to 5, with the interval of Pass@1 stretched over that scale."""
    if not (means := _by_problem(marks)):
        return "–"
    # One mark on a scale says more than one yes or no, so the effective sample may exceed the count.
    share = accuracy([(mean - 1) / 4 for mean in means], independent_samples=sys.maxsize)
    return "{:.2f} [{:.2f}, {:.2f}]".format(*(1 + 4 * figure for figure in (share.value, share.low, share.high)))


def rate(marks: Marks) -> str:
    if not (means := _by_problem(marks)):
        return "–"
    share = accuracy(means, independent_samples=len(means))
    return f"{share.value:.1%} [{share.low:.1%}, {share.high:.1%}]"


def kappa(pairs: list[tuple[int, int]], ordinal: bool) -> str:
    """Cohen's kappa; with quadratic weights for marks from 1 to 5."""
    if len(pairs) < 2:
        return "undefined: one text"
    if len({mark for pair in pairs for mark in pair}) == 1:
        return "undefined: no variation"
    first, second = (Counter(marks) for marks in zip(*pairs, strict=True))
    by_chance = {(a, b): first[a] * second[b] / len(pairs) for a in first for b in second}
    weights = {(a, b): (a - b) ** 2 if ordinal else a != b for a, b in by_chance}
    expected = sum(weights[pair] * count for pair, count in by_chance.items())
    return f"{1 - sum(weights[pair] for pair in pairs) / expected:z.2f}"
