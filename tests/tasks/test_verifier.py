"""What a verifier may return."""

import asyncio
import math
import re
from decimal import Decimal
from fractions import Fraction

import dspy
import numpy as np
import pytest

from rrs_program import Check, RRSError
from rrs_program.tasks import verify


def read(result, threshold=None):
    check = asyncio.run(verify(lambda inputs, prediction: result, {}, {"answer": "a"}, threshold))
    return bool(check), check.score, check.feedback


@pytest.mark.parametrize(
    ("result", "expected"),
    [
        (True, (True, None, "")),
        (None, (False, None, "")),
        (re.match("a", "a"), (True, None, "")),
        (np.False_, (False, None, "")),
        (Check(None, "f"), (False, None, "f")),
        ((False, "f"), (False, None, "f")),
        ((False, ValueError("f")), (False, None, "f")),
        ((False, None), (False, None, "")),
        ((False, ["f"]), (False, None, "['f']")),
        ({"passed": False, "feedback": "f"}, (False, None, "f")),
        ({"passed": False, "score": 2}, (False, 2, "")),
        (0, (False, 0, "")),
        (1, (True, 1, "")),
        (-2.5, (False, -2.5, "")),
        ((0.5, "f"), (False, 0.5, "f")),
        *((half, (False, 0.5, "")) for half in (np.float32(0.5), np.array([0.5]), Decimal("0.5"), Fraction(1, 2))),
        (np.int64(7), (True, 7, "")),
        (math.inf, (True, math.inf, "")),
        (math.nan, (False, None, "")),
        (Check(True, score=math.nan), (True, None, "")),
        (Check(score=np.float64(2)), (True, 2, "")),
        (Check(False, "f", score=2), (False, 2, "f")),
        (dspy.Prediction(score=0.5, feedback="f"), (False, 0.5, "f")),
        (dspy.Prediction(score="3", feedback=None), (True, 3, "")),
        (dspy.Prediction(score=np.True_, feedback="f"), (True, None, "f")),
        (dspy.Prediction(score=None), (False, None, "")),
        ({"score": 0, "feedback": "f"}, (False, 0, "f")),
    ],
    ids=repr,
)
def test_a_result_is_read(result, expected):
    assert read(result) == expected and type(read(result)[1]) in (float, type(None))


@pytest.mark.parametrize(
    ("result", "threshold", "passed"),
    [(0.5, 0.5, True), (4, 5, False), (0, -1, True), (True, 5, True), (Check(False, score=9), 5, False)],
)
def test_the_threshold_decides_for_a_score_with_no_verdict(result, threshold, passed):
    assert read(result, threshold)[0] is passed


@pytest.mark.parametrize(
    ("result", "cause"),
    [
        (dspy.Prediction(ok=False), "no `score`, only: ok"),
        ({"ok": False}, "no `passed` and no `score`, only: ok"),
        ({"passed": "no"}, "must be True or False, not 'no'"),
        *((shape, "could mean a pass or a failure") for shape in ([False], [], "Wrong total", "", (False,))),
        *((shape, "could mean a pass or a failure") for shape in ((True, False), ("no", "why"), ValueError("f"))),
        (np.array([True, False]), "could mean a pass or a failure"),
        (dspy.Prediction(score="high"), "one number, not 'high'"),
        (dspy.Prediction(score=np.zeros(2)), "one number"),
    ],
    ids=repr,
)
def test_a_result_that_is_no_score_is_refused(result, cause):
    with pytest.raises(RRSError, match=cause):
        read(result)
