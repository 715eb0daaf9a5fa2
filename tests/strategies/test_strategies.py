"""Forks, rounds, verifiers and the adaptive mode."""

import asyncio
import itertools
import math
import operator
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rrs_program import Check, RRSError, RRSModule
from rrs_program.search.join import Join, votes_needed
from rrs_program.settings import Settings
from rrs_program.strategies import draft_only
from rrs_program.tasks import MATHEMATICS, Task
from rrs_program.writing.call import Call
from rrs_program.writing.candidate import Candidate
from tests.scripted import by_phase, eventually

WRONG, FINE = "A slip.\nVerdict: incorrect", "All good.\n**Verdict:** correct"


def forked(scripted, revisions, **options):
    """Each fork gives its own revision, in whatever order they run."""
    focus = [f"Fork {n}." for n in range(len(revisions))]

    def revise(ask):
        reply = revisions[next(n for n, text in enumerate(focus) if text in ask.prompt)]
        return f"\\boxed{{{reply}}}" if isinstance(reply, str) else reply

    server = scripted(by_phase(revise=revise))
    return RRSModule(forks=len(revisions), focus=focus, **options)(problem="p"), server


def boxes(*answers):
    return [f"Take {n}: \\boxed{{{answer}}}" for n, answer in enumerate(answers)]


@pytest.mark.parametrize(
    ("revisions", "answer"),
    [
        (["2", "3", "3"], "3"),
        (["2", "1"], "1"),
        (["3", "2"], "3"),
        (["1", "3", "2", "2", "3"], "3"),
        (["4", "\\frac{1}{2}", "0.5"], "\\frac{1}{2}"),
    ],
)
def test_the_revisions_vote(scripted, revisions, answer):
    result, server = forked(scripted, revisions)
    assert result.answer == answer and len(server.phase("initial")) == 1
    assert [branch.answer for branch in result.reflection.branches] == revisions


def test_same_overrides_the_comparison(scripted):
    assert forked(scripted, ["2", "31", "35"], same=lambda a, b: a[0] == b[0])[0].answer == "31"


def test_free_text_gets_a_warning():
    with pytest.warns(UserWarning, match="same="):
        RRSModule("topic -> essay", forks=2)


def test_forks_run_at_once_each_with_its_focus(scripted):
    async def critique(ask):
        await asyncio.to_thread(eventually, lambda: len(server.phase("critique")) == 4)
        return ask.cue[-30:]

    server = scripted(by_phase(critique=critique))
    RRSModule(forks=4, focus=True)(problem="p")
    assert len({ask.cue for ask in server.phase("critique")}) == 4


def test_a_failed_branch_is_reported_and_the_rest_vote(scripted, no_backoff):
    result, _ = forked(scripted, [500, "3"])
    assert result.answer == "3" and "500" in result.reflection.branches[0].error
    result, _ = forked(scripted, [500, 500])
    assert not result.reflection.changed and all(branch.error for branch in result.reflection.branches)


def test_a_server_that_returns_one_text_for_every_fork(scripted, caplog):
    scripted()
    assert "count as one" in RRSModule(forks=8)(problem="p").reflection.notes[0] and "obey seeds" in caplog.text
    scripted(by_phase(critique="So many words. " * 20 + WRONG))
    assert RRSModule(adaptive=True)(problem="p").answer == "1"  # Copies are no agreement.


def test_rounds_go_on_until_the_answer_stops_changing(scripted):
    server = scripted(by_phase(revise=boxes(2, 3, 3, 4)))
    result = RRSModule(rounds=5)(problem="p")
    assert result.answer == "3" and result.reflection.stopped.startswith("round 3 left the answer unchanged")
    assert all(b.prompt.startswith(a.prompt) for a, b in itertools.pairwise(server.asks)) and len(server.asks) == 7


@pytest.mark.parametrize("options", [{}, {"forks": 3, "rounds": 4}, {"adaptive": True}])
def test_with_reflection_off_the_draft_is_the_result(scripted, options):
    server = scripted(by_phase(critique=WRONG), lm={"seed": 0, "cache": False})
    module = RRSModule(**options)
    module(problem="p")
    draft = server.asks[0].body
    server.asks.clear()
    module = module.with_options(strategy=draft_only)
    for off in (module, module.with_options(max_votes=5)):
        found = off(problem="p").reflection
        assert (found.answer, found.changed, found.branches, found.stopped) == ("1", False, (), "reflection is off")
    assert [ask.body for ask in server.asks] == [draft] * 2


def test_a_user_cannot_ask_for_no_rounds():
    for make in (RRSModule, RRSModule().with_options):
        with pytest.raises(RRSError, match="rounds=0"):
            make(rounds=0)


def test_the_verifiers_findings_go_to_the_critic_and_a_pass_beats_a_majority(scripted):
    def verifier(inputs, prediction):
        assert inputs == {"problem": "p"}
        return Check(prediction.answer == "5", f"{prediction.answer} is not prime.")

    result, server = forked(scripted, ["4", "4", "5"], verifier=verifier)
    assert result.answer == "5" and result.reflection.passed
    assert "failed this answer. 1 is not prime." in server.phase("critique")[0].cue


def test_a_failing_revision_never_replaces_a_passing_draft(scripted):
    result, _ = forked(scripted, ["4", "4"], verifier=lambda inputs, prediction: prediction.answer == "1")
    assert result.answer == "1" and "no revision passed the verifier" in result.reflection.stopped


def test_answers_that_behave_alike_vote_together(scripted):
    def verifier(inputs, prediction):
        return Check(False, behaviour=int(prediction.answer) % 10)

    assert forked(scripted, ["2", "13", "23"], verifier=verifier)[0].answer == "13"


def test_a_broken_verifier_is_the_users_error(scripted):
    with pytest.raises(ZeroDivisionError):
        forked(scripted, ["0", "2"], verifier=lambda inputs, prediction: 1 / int(prediction.answer))


def test_adaptive_skips_the_revision_when_the_critique_finds_nothing(scripted):
    server = scripted(by_phase(critique=FINE))
    result = RRSModule(adaptive=True, forks=4)(problem="p")
    assert (result.answer, len(server.asks)) == ("1", 2) and result.reflection.stopped == "the critique found nothing"


@pytest.mark.parametrize(("forced", "sound"), [(" correct", True), ("\nIncorrect.", False), ("", None), (" Hm", None)])
def test_adaptive_forces_a_missing_verdict(scripted, forced, sound):
    scripted(by_phase(critique="Hm.", forced=forced))
    assert RRSModule(adaptive=True)(problem="p").reflection.branches[0].sound is sound


def test_adaptive_starts_no_draft_that_the_total_budget_would_cut_off(scripted):
    scripted(by_phase("word " * 500 + "\\boxed{1}", WRONG, boxes(*range(2, 20))))
    reflection = RRSModule(adaptive=True, budget=1000, total_budget=1000, max_votes=8)(problem="p").reflection
    assert [branch.kind for branch in reflection.branches] == ["revision"] * 7


def test_empty_branches_are_not_taken_for_copies(scripted):
    scripted(by_phase(critique="", revise="", forced=""))
    assert "same text" not in str(RRSModule(forks=4)(problem="p").reflection.notes)


@pytest.mark.parametrize(
    ("revisions", "drafts", "answer", "kinds"),
    [
        ([1], [], "1", "r"),
        ([2, 2, 2], [], "2", "rrr"),
        ([2, 1, 1], [], "1", "rrr"),
        ([2, 3, 4], [5, 5, 5, 5], "5", "rrrddd"),
        ([2, 3, 4], [5, 6, 7, 8], "1", "rrrdddd"),
    ],
)
def test_adaptive_changes_the_answer_only_with_support(scripted, revisions, drafts, answer, kinds):
    scripted(by_phase(boxes(1, *drafts), WRONG, boxes(*revisions)))
    result = RRSModule(adaptive=True, max_votes=8)(problem="p")
    assert result.answer == answer
    assert "".join(branch.kind[0] for branch in result.reflection.branches) == kinds


def test_adaptive_takes_the_verifiers_word_over_the_critiques(scripted):
    server = scripted(by_phase(critique=FINE))
    result = RRSModule(adaptive=True, verifier=lambda inputs, prediction: prediction.answer == "2")(problem="p")
    assert (result.answer, len(server.asks)) == ("2", 3) and "passed the verifier" in result.reflection.stopped


def test_adaptive_aborts_the_rest_once_the_join_is_settled(scripted):
    async def late(ask):
        await asyncio.to_thread(eventually, lambda: len(server.phase("revise")) == 6)
        return f"{id(ask)} \\boxed{{2}}"

    server = scripted(
        by_phase(critique=WRONG, revise=["\\boxed{2}", late, late, *[lambda ask: asyncio.sleep(600)] * 3])
    )
    reflection = RRSModule(adaptive=True, forks=6)(problem="p").reflection
    assert reflection.answer == "2" and reflection.stopped == "one answer leads by 3 votes to 1"
    assert [step.finish_reason for step in reflection.steps].count("aborted") == 3
    eventually(lambda: server.dropped == 3)


START = Candidate.start(Call(MATHEMATICS, Settings(), {"problem": "p"}, same=operator.eq))
ballots = (st.none() | st.integers(0, 3)).map(
    lambda answer: replace(START, values=None if answer is None else {"answer": answer})
)


@settings(derandomize=True, max_examples=300)
@given(ballots, st.lists(ballots, max_size=9), st.none() | st.sets(st.integers(0, 3)), st.integers(1, 2))
def test_the_join(standing, cast, passing, support):
    def checked(ballot):
        return ballot if passing is None else replace(ballot, check=Check(ballot.answer in passing))

    join = Join(checked(standing))
    for ballot in cast:
        join.add(checked(ballot))
    winner = join.winner(support).answer
    answers = [ballot.answer for ballot in cast if ballot.answer is not None]
    if passing and passing & {standing.answer, *answers}:
        assert winner in passing
        answers = [answer for answer in answers if answer in passing]
    most = max(map(answers.count, answers), default=0)
    leaders = [answer for answer in answers if answers.count(answer) == most]
    supported = (
        most >= support or standing.answer is None or (passing and winner in passing and standing.answer not in passing)
    )
    assert winner == (standing.answer if standing.answer in leaders or not leaders or not supported else leaders[0])


scores = st.none() | st.sampled_from([-math.inf, -2, 0, 0.5, 1, 3, math.nan])
checks = st.builds(lambda passed, score: Check(passed, score=score), st.booleans(), scores)


@settings(derandomize=True, max_examples=500)
@given(ballots, st.lists(ballots, max_size=9), st.lists(checks, min_size=4, max_size=4), st.integers(1, 2))
def test_the_join_with_scores(standing, cast, verdicts, support):
    def checked(ballot):
        return replace(ballot, check=Check(False) if ballot.answer is None else verdicts[ballot.answer])

    def rank(answer):
        return verdicts[answer].passed, -math.inf if verdicts[answer].score is None else verdicts[answer].score

    join = Join(checked(standing))
    for ballot in cast:
        join.add(checked(ballot))
    winner = join.winner(support).answer
    answers = [ballot.answer for ballot in cast if ballot.answer is not None]
    best = max((rank(answer) for answer in [standing.answer, *answers] if answer is not None), default=None)
    assert winner is None if best is None else rank(winner) == best
    # Among the best, the votes decide as they do without a verifier.
    answers = [answer for answer in answers if rank(answer) == best]
    most = max(map(answers.count, answers), default=0)
    leaders = [answer for answer in answers if answers.count(answer) == most]
    among_best = standing.answer is not None and rank(standing.answer) == best
    stays = standing.answer in leaders or not leaders or (among_best and most < support)
    assert winner == (standing.answer if stays else leaders[0])


@settings(derandomize=True, max_examples=200)
@given(ballots, st.lists(ballots, max_size=9), st.integers(1, 2), st.integers(0, 4))
def test_outputs_that_are_not_voted_on_never_move_the_join(standing, cast, support, left):
    start = Candidate.start(Call(Task("problem -> reason, answer: int"), Settings(vote_on="answer"), {"problem": "p"}))
    reasoned = [
        replace(start, values=None if ballot.answer is None else {"reason": f"Reason {n}.", "answer": ballot.answer})
        for n, ballot in enumerate([standing, *cast])
    ]
    joins = Join(standing), Join(reasoned[0])
    for join, votes in zip(joins, (cast, reasoned[1:]), strict=True):
        for vote in votes:
            join.add(vote)
    assert joins[0].winner(support).answer == joins[1].winner(support).vote
    assert joins[0].needed(left) == joins[1].needed(left)


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.integers(1, 6), max_size=4), st.integers(0, 8))
def test_votes_needed_is_the_fewest_that_can_settle(counts, left):
    needed = votes_needed(counts, left)
    first, *others = sorted(counts, reverse=True) or [0]
    assert 0 <= needed <= left
    assert votes_needed([first + needed, *others], left - needed) == 0
    assert all(votes_needed([first + n, *others], left - n) > 0 for n in range(needed))
