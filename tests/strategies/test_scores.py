"""A verifier that gives scores."""

import math

import dspy
import pytest

from rrs_program import Check, RRSError, RRSModule
from tests.scripted import by_phase
from tests.strategies.test_strategies import FINE, WRONG, boxes, forked


def tenths(args, pred):
    return int(pred.answer) / 10


def test_the_best_score_beats_a_majority(scripted):
    result, _ = forked(scripted, ["4", "4", "6"], verifier=tenths)
    assert (result.answer, result.reflection.passed) == ("6", False)
    assert forked(scripted, ["4", "4", "6"], verifier=tenths, threshold=0.6)[0].reflection.passed


def test_the_draft_wins_if_it_scores_highest(scripted):
    result, _ = forked(scripted, ["4", "4"], verifier=lambda args, pred: -int(pred.answer))
    assert result.answer == "1" and "no revision matched the score of -1" in result.reflection.stopped


def test_equal_scores_vote_and_nan_loses_to_any_score(scripted):
    scores = {"1": math.nan, "2": -5, "3": -5, "4": math.nan}
    assert forked(scripted, [*"444233"], verifier=lambda args, pred: scores[pred.answer])[0].answer == "3"


def test_a_pass_beats_a_higher_score(scripted):
    def verifier(inputs, prediction):
        return Check(prediction.answer in "23", score=int(prediction.answer))

    assert forked(scripted, [*"9232"], verifier=verifier)[0].answer == "3"


def test_a_score_chooses_among_candidates_with_one_vote(scripted):
    scripted(by_phase("<n>1</n><why>Short.</why>", revise="<n>1</n><why>Rather longer.</why>"))
    module = RRSModule("q -> n: int, why", vote_on="n", verifier=lambda args, pred: -len(pred.why))
    assert module(q="q").why == "Short."


@pytest.mark.parametrize(
    ("result", "threshold", "told"),
    [
        (0.25, None, "An outside check failed this answer, with a score of 0.25. Higher is better."),
        (3, 8, "An outside check failed this answer, with a score of 3. The aim is at least 8."),
        (dspy.Prediction(score=3, feedback="Dull."), None, "gave this answer a score of 3. Higher is better. Dull."),
    ],
    ids=range(3),
)
def test_the_critic_is_told_the_score(scripted, result, threshold, told):
    _, server = forked(scripted, ["2"], verifier=lambda args, pred: result, threshold=threshold)
    assert told in server.phase("critique")[0].cue


@pytest.mark.parametrize("right", "12")
def test_a_reward_of_one_or_zero_makes_the_same_requests_as_a_bool(scripted, right):
    def one_or_zero(args, pred):
        return 1.0 if pred.answer == right and args["problem"] == "p" else 0.0

    runs = []
    for verifier in (one_or_zero, lambda inputs, prediction: prediction.answer == right):
        server = scripted(by_phase(critique=FINE))
        found = RRSModule(verifier=verifier, adaptive=True)(problem="p").reflection
        runs.append((found.answer, found.passed, found.stopped, [ask.prompt for ask in server.asks]))
    assert runs[0] == runs[1] and runs[0][:2] == (right, True)


def test_the_same_reward_and_threshold_choose_as_best_of_n_does(scripted):
    scripted(by_phase(revise=boxes(2, 7, 9)))
    best = dspy.BestOfN(RRSModule(), N=3, reward_fn=tenths, threshold=0.7)(problem="p")
    server = scripted(by_phase(revise=boxes(2, 7, 9)))
    result = RRSModule(rounds=3, verifier=tenths, threshold=0.7)(problem="p")
    assert result.answer == best.answer == "7" and len(server.phase("revise")) == 2
    assert result.reflection.stopped.startswith("round 2 ended with a score that is good enough")


@pytest.mark.parametrize(("threshold", "revisions"), [(1.0, 1), (None, 2)])
def test_a_reward_of_true_reaches_a_threshold_of_one(scripted, threshold, revisions):
    server = scripted(by_phase(revise=boxes(2, 3, 4)))
    result = RRSModule(rounds=3, verifier=lambda args, pred: pred.answer == "2", threshold=threshold)(problem="p")
    assert (result.answer, len(server.phase("revise"))) == ("2", revisions)


def test_a_reward_may_ask_a_model(scripted):
    judge, phases = dspy.Predict("answer -> good: bool"), by_phase()
    scripted(lambda ask: "<good>True</good>" if "<good>" in ask.prompt else phases(ask))
    result = RRSModule(verifier=lambda args, pred: float(judge(answer=pred.answer).good))(problem="p")
    assert (result.answer, result.reflection.passed) == ("2", True)


def test_rounds_go_on_while_the_score_rises(scripted):
    server = scripted(by_phase(revise=boxes(20, 70, 30, 90)))
    assert RRSModule(rounds=4, verifier=tenths)(problem="p").answer == "70" and len(server.phase("revise")) == 3


@pytest.mark.parametrize(
    ("threshold", "answer", "stopped"),
    [
        (None, "5", "a new answer has the highest score"),
        (0.3, "3", "a new answer passed the verifier"),
        (0.1, "3", "the score reached the threshold"),
    ],
)
def test_adaptive_needs_no_second_vote_for_a_higher_score(scripted, threshold, answer, stopped):
    scripted(by_phase(boxes(1, 4), WRONG, boxes(3, 5)))
    result = RRSModule(adaptive=True, max_votes=4, verifier=tenths, threshold=threshold)(problem="p")
    assert (result.answer, result.reflection.stopped) == (answer, stopped)


def test_a_threshold_is_a_finite_number():
    with pytest.raises(RRSError, match="threshold=nan"):
        RRSModule(threshold=math.nan)
