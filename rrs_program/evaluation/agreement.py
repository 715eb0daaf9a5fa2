"""The study's statistics: means with intervals, and agreement between two raters."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean

Marks = Iterable[tuple[str, float]]
"""Each with the id of its problem. Samples of one problem are not independent, so the problem is the unit."""


def _by_problem(marks: Marks) -> list[float]:
    groups = defaultdict(list)
    for problem, mark in marks:
        groups[problem].append(mark)
    return [fmean(group) for group in groups.values()]


def mean_score(marks: Marks) -> str:
    """A mean of marks from 1 to 5, with Student's 95% interval where the problems vary enough to give one."""
    from scipy import stats

    if not (means := _by_problem(marks)):
        return "–"
    if max(means) - min(means) < 1e-9:
        return f"{fmean(means):.2f}"
    low, high = stats.t.interval(0.95, len(means) - 1, loc=fmean(means), scale=stats.sem(means))
    return f"{fmean(means):.2f} [{max(low, 1):.2f}, {min(high, 5):.2f}]"


def rate(marks: Marks) -> str:
    """A share of yeses, with Jeffreys' 95% interval, which takes the fractions that several samples give."""
    from scipy import stats

    if not (means := _by_problem(marks)):
        return "–"
    share, yeses = fmean(means), sum(means)
    low, high = stats.beta.interval(0.95, yeses + 0.5, len(means) - yeses + 0.5)
    return f"{share:.1%} [{min(low, share):.1%}, {max(high, share):.1%}]"


def kappa(pairs: list[tuple[int, int]], ordinal: bool) -> str:
    """Cohen's kappa; with quadratic weights for marks from 1 to 5."""
    from sklearn.metrics import cohen_kappa_score

    if len(pairs) < 2:
        return "undefined: one item"
    if len({mark for pair in pairs for mark in pair}) == 1:
        return "undefined: no variation"
    # Without the labels, a mark that nobody gave would shrink the distance between its neighbours.
    labels, weights = ([1, 2, 3, 4, 5], "quadratic") if ordinal else ([0, 1], None)
    return f"{cohen_kappa_score(*zip(*pairs, strict=True), labels=labels, weights=weights):z.2f}"
