"""Whatever stops a run, a resume gives exactly one result for each key and regenerates nothing that was stored."""

import asyncio
import json
import random
import resource
import subprocess
from collections import Counter

import dspy
import pytest

from rrs_program import RRSError, connect, evaluate
from rrs_program.evaluation.runs.jsonl import locked
from rrs_program.evaluation.runs.store import Run
from tests.command import command, refusal, rrs
from tests.scripted import Scripted, by_phase, eventually

PROBLEMS = [dspy.Example(problem=f"Problem {n}.", gold="2") for n in range(6)]


def run(out, problems=PROBLEMS, **options):
    return evaluate(problems, out, **{"track": False, "progress": False} | options)


def assert_whole(folder, count):
    lines = [json.loads(line) for line in (folder / "results.jsonl").read_text().splitlines()]
    keys = {tuple(line[name] for name in ("benchmark", "problem_id", "sample", "method", "variant")) for line in lines}
    assert len(lines) == len(keys) == count and {line["status"] for line in lines} == {"ok"}
    stored = Run(folder)
    assert all(step.text for result in stored.results() for step in stored.steps(result))


def stored_requests(folder):
    return (folder / "transcripts.jsonl").read_bytes().count(b"\n")


def test_more_samples_methods_and_problems_do_only_the_new_work(scripted, tmp_path):
    server = scripted()
    run(tmp_path, PROBLEMS[:3], methods=["base"])
    run(tmp_path, PROBLEMS[:3], methods=["base", "rrs"])
    run(tmp_path, methods=["base", "critique-only", "rrs"], samples=2)
    assert Counter(ask.phase for ask in server.asks) == {"initial": 12, "critique": 12, "revise": 12}
    assert_whole(tmp_path, 36)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"budget": 999}, "budget=8192, not 999"),
        ({"seed": 1}, "seed=None, not 1"),
        ({"forks": 2}, "rrs was run with forks=1, not 2"),
        ({"problems": [PROBLEMS[0].copy(problem="Another.")]}, "problem 0 of problems is not the one"),
    ],
)
def test_another_experiment_is_refused_and_nothing_changes(scripted, tmp_path, change, cause):
    scripted()
    run(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.glob("*.json*")}
    with pytest.raises(RRSError, match=cause):
        run(tmp_path, **change)
    assert before == {path: path.read_bytes() for path in tmp_path.glob("*.json*")}


def test_a_second_writer_and_a_newer_format_are_refused(scripted, tmp_path):
    scripted()
    with locked(tmp_path), pytest.raises(RRSError, match="another process"):
        run(tmp_path)
    (tmp_path / "run.json").write_text('{"format_version": 99}')
    with pytest.raises(RRSError, match="newer RRS"):
        run(tmp_path)


def test_torn_last_lines(scripted, tmp_path):
    server = scripted()
    run(tmp_path, concurrency=1)
    for name in ("results.jsonl", "transcripts.jsonl"):
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-20])
    server.asks.clear()
    run(tmp_path)
    assert [ask.phase for ask in server.asks] == ["revise"]
    assert_whole(tmp_path, 18)


def test_an_error_is_never_a_wrong_answer_and_is_tried_again(scripted, tmp_path, no_backoff):
    server = scripted(by_phase(revise=lambda ask: 500 if "Problem 3" in ask.prompt else "\\boxed{2}"))
    summary = run(tmp_path)
    (error,) = [result for result in Run(tmp_path).results() if result.status == "error"]
    assert (error.problem_id, error.method, error.correct) == ("3", "rrs", None) and "500" in error.error
    assert summary.rows[-1].pass_at_1.value == 1 and "incomplete" in summary.verdict.sentence
    server.script = by_phase()
    server.asks.clear()
    assert run(tmp_path).verdict.complete and len(server.asks) == 1
    assert_whole(tmp_path, 18)


@pytest.mark.server
def test_a_server_that_stays_down_ends_the_run_and_a_restart_resumes_it(tmp_path, no_backoff):
    many = [dspy.Example(problem=f"Problem {n}.", gold="2") for n in range(40)]
    with Scripted() as server:
        lm = connect(url=server.url)
        run(tmp_path, many[:5], lm=lm)
    with pytest.raises(RRSError, match="keeps failing: cannot reach"):
        run(tmp_path, many, lm=lm, concurrency=2)
    assert sum(1 for _ in Run(tmp_path).results()) < 3 * 15
    server.asks.clear()
    with server:
        run(tmp_path, many, lm=lm)
    assert len(server.asks) == 3 * 35
    assert_whole(tmp_path, 120)


@pytest.mark.server
def test_kill_9_at_random_points(tmp_path):
    dice = random.Random(0)

    async def slowly(ask):
        await asyncio.sleep(dice.uniform(0, 0.02))
        return by_phase()(ask)

    with Scripted(slowly) as server:
        words = ["eval", "practice", "--limit", "20", "--samples", "2", "--url", server.url, "--out", str(tmp_path)]
        words += ["--no-track", "--concurrency", "4"]
        for _ in range(3):
            point = len(server.asks) + dice.randint(5, 30)
            process = subprocess.Popen(command(*words), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
            eventually(lambda point=point: len(server.asks) >= point)
            process.kill()
            process.wait()
    # The server is stopped before the count, or a killed run's last request could still arrive.
    stored = stored_requests(tmp_path)
    server.asks.clear()
    with server:
        rrs(*words)
    assert 0 < stored < 120 and len(server.asks) == 120 - stored
    assert_whole(tmp_path, 120)


@pytest.mark.server
def test_a_full_disk(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")  # Python would keep bytecode that the limit has cut short.
    with Scripted() as server:
        words = ["eval", "practice", "--limit", 20, "--url", server.url, "--out", tmp_path, "--no-track"]
        # A limit on the size of files fails a write halfway, as a full disk does.
        full = rrs(*words, check=False, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (15000, 15000)))
        assert full.returncode == 1 and "Traceback" not in full.stderr
        assert "File too large" in full.stderr and "To resume: rrs eval practice" in full.stderr
    stored = stored_requests(tmp_path)
    server.asks.clear()
    with server:
        summary = json.loads(rrs(*words, "--json").stdout)
    assert stored and len(server.asks) == 60 - stored and "verdict" in json.dumps(summary)
    assert_whole(tmp_path, 60)


def test_bad_options_are_refused_before_a_model_is_loaded(tmp_path):
    assert "there is no method 'magic'" in refusal("eval", "practice", "--out", tmp_path, "--methods", "base,magic")
    (tmp_path / "c.toml").write_text("budjet = 5")
    assert "no option 'budjet'" in refusal("eval", "practice", "--out", tmp_path, "--config", tmp_path / "c.toml")
