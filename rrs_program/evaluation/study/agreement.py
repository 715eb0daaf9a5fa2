"""The study's statistics: means with intervals, and agreement between two raters."""

import sys
from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

from rrs_program.errors import require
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
    require("eval", "sklearn")
    from sklearn.metrics import cohen_kappa_score

    if len(pairs) < 2:
        return "undefined: one text"
    if len({mark for pair in pairs for mark in pair}) == 1:
        return "undefined: no variation"
    # Without the labels, a mark that nobody gave would shrink the distance between its neighbours.
    labels, weights = ([1, 2, 3, 4, 5], "quadratic") if ordinal else ([0, 1], None)
    return f"{cohen_kappa_score(*zip(*pairs, strict=True), labels=labels, weights=weights):z.2f}"
