"""What a run costs in money, and the limit on that."""

import dspy
import pytest

from rrs_program import RRSError, connect, evaluate
from rrs_program.evaluation.analysis.texts import dollars
from rrs_program.evaluation.runs import Run
from tests.command import rrs

QUIET = {"track": False, "progress": False}
PROBLEMS = [dspy.Example(problem=f"Problem {n}.", gold="2") for n in range(8)]
DOLLAR_A_TOKEN = {"prices": (0, 1e6)}


def test_a_shared_request_is_paid_once_by_the_run_and_by_each_method(scripted, tmp_path):
    server = scripted(lm={"prices": (2e6, 1e6)})
    summary = evaluate(PROBLEMS[:1], tmp_path, **QUIET)
    draft, critique, revision = (2 * len(ask.body["input_ids"]) + len(ask.output_ids) for ask in server.asks)
    assert summary.cost == draft + critique + revision
    assert [row.cost for row in summary.rows] == [draft, draft, summary.cost]
    assert f"cost ${summary.cost:.2f}" in repr(summary)


def test_an_unknown_price_is_not_zero_and_allows_no_limit(scripted, tmp_path):
    server = scripted(lm=DOLLAR_A_TOKEN)
    critic = connect(url=server.url)
    with pytest.raises(RRSError, match=r"price of .* is unknown"):
        evaluate(PROBLEMS[:1], tmp_path, critic_lm=critic, max_cost=5, **QUIET)
    assert not server.asks
    summary = evaluate(PROBLEMS[:1], tmp_path, critic_lm=critic, **QUIET)
    assert summary.cost is None and [row.cost is None for row in summary.rows] == [False, False, True]
    assert "cost unknown" in repr(summary) and "cost" not in summary.rows[-1].metrics()


@pytest.mark.parametrize("forks", [1, 3])
def test_the_limit_stops_a_run_that_then_resumes_with_nothing_paid_twice(scripted, tmp_path, forks):
    server = scripted(lm=DOLLAR_A_TOKEN)
    whole = evaluate(PROBLEMS, tmp_path / "whole", forks=forks, **QUIET)
    requests, limit = len(server.asks), whole.cost * 0.45
    server.asks.clear()
    for _ in range(2):  # The limit is the folder's, not the sitting's.
        part = evaluate(PROBLEMS, tmp_path / "part", forks=forks, max_cost=limit, concurrency=1, **QUIET)
        assert limit <= part.cost < limit + forks * max(len(ask.output_ids) for ask in server.asks)
        assert "limit" in part.stopped and not part.verdict.complete
        assert all(row.scored in (3, 4) and (row.errors, row.scored + row.missing) == (0, 8) for row in part.rows)
    done = evaluate(PROBLEMS, tmp_path / "part", forks=forks, max_cost=whole.cost + 1, **QUIET)
    assert (done.cost, done.stopped, done.warnings, len(server.asks)) == (whole.cost, "", [], requests)


def test_the_command_says_how_to_go_on(scripted, tmp_path):
    server = scripted()
    flags = ["--url", server.url, "--out", tmp_path, "--no-track", "--prices", "0,1000000", "--concurrency", 1]
    done = rrs("eval", "practice", "--limit", 4, *flags, "--max-cost", 25, check=False)
    assert done.returncode == 1 and "higher --max-cost" in done.stderr.splitlines()[-1]
    assert 25 <= sum(Run(tmp_path).costs) < 35


@pytest.mark.parametrize(
    ("cost", "text"),
    [(None, "unknown"), (0, "$0.00"), (0.00001234, "$0.0000123"), (0.5, "$0.500"), (1234.5, "$1,234.50")],
)
def test_small_costs_keep_their_figures(cost, text):
    assert dollars(cost) == text
