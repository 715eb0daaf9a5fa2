import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from experiments.interval_coverage import CASES, simulate
from rrs_program.evaluation.analysis import statistics
from rrs_program.evaluation.analysis.verdict import Contender, Price, decide


@pytest.mark.parametrize("samples", [1, 8])
@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_intervals_cover_the_truth(case, samples):
    seen = simulate(case, samples, runs=3000 if samples == 1 else 700)
    assert seen.coverage >= 0.93
    if case.truth == 0:
        assert seen.called_different <= 0.055
    # Thirty problems cannot rule out that a tenth of them differ, so a difference has a least width.
    assert seen.width <= np.hypot(1.1 * seen.plain_width, 0.19 if case.paired else 0.09)


@pytest.mark.parametrize("right", [0, 3, 15, 30])
def test_one_sample_a_problem_gives_wilsons_interval(right):
    seen = statistics.accuracy([1.0] * right + [0.0] * (30 - right), 30)
    assert (seen.low, seen.high) == pytest.approx(stats.binomtest(right, 30).proportion_ci(method="wilson"))


def test_samples_that_always_agree_count_as_one():
    scores = [1.0] * 9 + [0.0] * 21
    assert statistics.accuracy(scores, 240) == statistics.accuracy(scores, 30)


@given(st.lists(st.integers(0, 8), min_size=1, max_size=60))
def test_an_accuracy_lies_in_an_interval_with_width(counts):
    seen = statistics.accuracy([count / 8 for count in counts], 8 * len(counts))
    assert 0 <= seen.low <= seen.value <= seen.high <= 1
    assert seen.low < seen.high


@given(st.lists(st.integers(-8, 8), min_size=1, max_size=20), st.sampled_from([1, 3, 200]))
def test_the_verdict_agrees_with_its_interval(gains, times):
    seen = statistics.difference([gain / 8 for gain in gains] * times)
    assert -1 <= seen.low <= seen.value <= seen.high <= 1
    assert seen.low < seen.high
    verdict = decide("rrs", Contender("rrs", seen, Price()), "")
    assert verdict.outcome == ("helps" if seen.low > 0 else "hurts" if seen.high < 0 else "cannot_tell")
    assert (seen.p < 0.05) == (verdict.outcome != "cannot_tell") == (verdict.more_problems is None)


def test_holm():
    assert statistics.holm([0.04, 0.01, 0.03, 0.6]) == pytest.approx([0.09, 0.04, 0.09, 0.6])
    assert statistics.holm([0.7, 0.9]) == [1.0, 1.0]
    assert statistics.holm([]) == []


def test_the_problems_asked_for_show_the_difference_four_times_in_five():
    differences = [1.0] * 4 + [-1.0] * 2 + [0.0] * 34
    more, size = statistics.more_problems(statistics.difference(differences))
    runs = np.random.default_rng(0).choice(differences, (400, 40 + more))
    assert size == 0.05
    assert np.mean([statistics.difference(run).low > 0 for run in runs]) == pytest.approx(0.8, abs=0.06)


@pytest.mark.parametrize("problems", [1, 30, 5000])
def test_a_tie_still_says_how_much_more_is_needed(problems):
    seen = statistics.difference([0.0] * problems)
    more, size = statistics.more_problems(seen)
    assert 0 < size <= min(0.02, seen.high)
    assert more > problems
