"""Whether a method knows when it is right: how its confidence separates, how it is calibrated, what abstaining buys."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import stats

_BINS, _SHARES = 5, np.arange(1, 21) / 20


class Bin(NamedTuple):
    confidence: float
    accuracy: float
    results: int


@dataclass
class Confidence:
    results: int
    mean: float
    accuracy: float
    auroc: float | None
    """The chance that a right answer has more confidence than a wrong one. None unless there are both."""
    calibration_error: float
    """The mean gap between confidence and accuracy, over the bins, weighted by their results."""
    bins: list[Bin]
    """Fifths of the range from 0 to 1, without the empty ones."""
    answering: list[tuple[float, float]]
    """The share of problems answered, surest first, and the accuracy on those."""

    def accuracy_answering(self, share: float) -> float:
        shares, accuracies = zip(*self.answering, strict=True)
        return float(np.interp(share, shares, accuracies))


def assess(pairs: Sequence[tuple[float, bool]]) -> Confidence | None:
    """Each pair is a result's confidence, and whether it was right."""
    if not pairs:
        return None
    sure, right = np.array([pair[0] for pair in pairs]), np.array([pair[1] for pair in pairs])
    places = np.minimum((sure * _BINS).astype(int), _BINS - 1)
    members = [places == place for place in np.unique(places)]
    bins = [Bin(float(sure[m].mean()), float(right[m].mean()), int(m.sum())) for m in members]
    auroc = None
    if 0 < right.sum() < len(right):
        wins = stats.mannwhitneyu(sure[right], sure[~right], method="asymptotic").statistic
        auroc = float(wins / (right.sum() * (~right).sum()))
    # Results of equal confidence have no order, so the curve runs straight through them.
    _, level, counts = np.unique(-sure, return_inverse=True, return_counts=True)
    answered, correct = (np.append(0, np.cumsum(part)) for part in (counts, np.bincount(level, right)))
    accuracies = np.interp(_SHARES * len(right), answered, correct) / (_SHARES * len(right))
    return Confidence(
        results=len(right),
        mean=float(sure.mean()),
        accuracy=float(right.mean()),
        auroc=auroc,
        calibration_error=sum(abs(part.confidence - part.accuracy) * part.results for part in bins) / len(right),
        bins=bins,
        answering=list(zip(_SHARES.tolist(), accuracies.tolist(), strict=True)),
    )
