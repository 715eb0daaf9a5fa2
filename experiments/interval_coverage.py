"""How often the report's 95% intervals hold the truth, in simulated runs.

    python experiments/interval_coverage.py [--runs 4000] [--problems 30]

Each run draws new problems from a population whose truth is known. A plain t interval is shown beside the report's.
"""

import argparse
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy import stats

from rrs_program.evaluation.analysis import statistics

Draw = Callable[[np.random.Generator, tuple[int, int], int], np.ndarray]
"""Given the runs and problems, and the samples of each, draws every problem's total score."""


class Case(NamedTuple):
    name: str
    truth: float
    draw: Draw
    paired: bool


class Figures(NamedTuple):
    coverage: float
    width: float
    called_different: float
    plain_coverage: float
    plain_width: float


def difficulty(rng, shape, mean, spread):
    """Each problem's chance of a right answer. `spread` is the correlation between a problem's samples."""
    if spread in (0, 1):
        return (rng.random(shape) < mean).astype(float) if spread else np.full(shape, mean)
    return rng.beta(mean * (1 / spread - 1), (1 - mean) * (1 / spread - 1), shape)


def right(rng, shape, samples, *, mean, spread=0.0):
    return rng.binomial(samples, difficulty(rng, shape, mean, spread))


def fixed_on_few(rng, shape, samples, *, share, chance):
    return rng.binomial(samples, chance * (rng.random(shape) < share))


def flipped(rng, shape, samples, *, fix, spoil, spread):
    drafts = right(rng, shape, samples, mean=0.5, spread=spread)
    return rng.binomial(samples - drafts, fix) - rng.binomial(drafts, spoil)


def few_among_noise(rng, shape, samples, *, share):
    noise = flipped(rng, shape, samples, fix=0.02, spoil=0.02, spread=0.5)
    return np.where(rng.random(shape) < share, samples, noise)


def unshared(rng, shape, samples, *, spread):
    chance = difficulty(rng, shape, 0.5, spread)
    return rng.binomial(samples, chance) - rng.binomial(samples, chance)


_SPREADS = {"alike": 0.0, "varied": 0.5, "all or nothing": 1.0}
CASES = [
    *(
        Case(f"Accuracy {mean}, problems {name}", mean, partial(right, mean=mean, spread=spread), False)
        for mean in (0.1, 0.5, 0.9)
        for name, spread in _SPREADS.items()
    ),
    Case("3% fixed, none broken", 0.03, partial(right, mean=0.03), True),
    Case("3% fixed, problems varied", 0.03, partial(flipped, fix=0.06, spoil=0, spread=0.5), True),
    Case("Half the samples of 10% of problems fixed", 0.05, partial(fixed_on_few, share=0.1, chance=0.5), True),
    Case("5% of problems wholly fixed", 0.05, partial(fixed_on_few, share=0.05, chance=1), True),
    Case("9.5% of problems wholly fixed", 0.095, partial(fixed_on_few, share=0.095, chance=1), True),
    Case("5% wholly fixed, the rest 1% each way", 0.05, partial(few_among_noise, share=0.05), True),
    Case("20% fixed, 5% broken, problems varied", 0.15, partial(flipped, fix=0.4, spoil=0.1, spread=0.5), True),
    Case("Equal: 5% fixed, 5% broken", 0.0, partial(flipped, fix=0.1, spoil=0.1, spread=0.5), True),
    Case("Equal: own drafts, problems alike", 0.0, partial(unshared, spread=0.0), True),
    Case("Equal: own drafts, problems varied", 0.0, partial(unshared, spread=0.5), True),
]


def simulate(case: Case, samples: int, runs: int, problems: int = 30, seed: int = 0) -> Figures:
    scores = case.draw(np.random.default_rng(seed), (runs, problems), samples) / samples

    # With one sample most runs repeat another's scores.
    @cache
    def interval(run: tuple[float, ...]) -> tuple[float, float]:
        seen = statistics.difference(run) if case.paired else statistics.accuracy(run, problems * samples)
        return seen.low, seen.high

    low, high = np.array([interval(tuple(run)) for run in np.sort(scores)]).T
    half = stats.t.isf(0.025, problems - 1) * stats.sem(scores, axis=1)
    return Figures(
        coverage=np.mean((low <= case.truth) & (case.truth <= high)),
        width=np.mean(high - low),
        called_different=np.mean((low > 0) | (high < 0)),
        plain_coverage=np.mean(abs(scores.mean(axis=1) - case.truth) <= half),
        plain_width=2 * half.mean(),
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=4000)
    parser.add_argument("--problems", type=int, default=30)
    options = parser.parse_args()
    print("| Case | 1 sample: covers, width | plain t | 8 samples: covers, width | plain t |")
    print("| --- | ---: | ---: | ---: | ---: |")
    for case in CASES:
        cells = []
        for samples in (1, 8):
            seen = simulate(case, samples, options.runs, options.problems)
            cells += [f"{seen.coverage:.1%}, {100 * seen.width:.0f}"]
            cells += [f"{seen.plain_coverage:.1%}, {100 * seen.plain_width:.0f}"]
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)

    print("\n| True gain, with 2% of results broken | Problems | Called with 1 sample | With 8 samples |")
    print("| ---: | ---: | ---: | ---: |")
    for gain in (0.03, 0.08):
        case = Case("", gain, partial(flipped, fix=2 * gain + 0.04, spoil=0.04, spread=0.5), True)
        for problems in (30, 100, 500):
            called = [simulate(case, samples, options.runs // 4, problems).called_different for samples in (1, 8)]
            print(f"| {100 * gain:.0f} points | {problems} | {called[0]:.0%} | {called[1]:.0%} |", flush=True)


if __name__ == "__main__":
    main()
