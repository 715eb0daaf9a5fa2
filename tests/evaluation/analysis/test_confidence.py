"""How confidence is assessed, and `rrs-auto` beside its controls in a run."""

import json
import random

import dspy
import pytest

from rrs_program import RRSError, RRSModule, evaluate
from rrs_program.evaluation.analysis.confidence import assess
from rrs_program.evaluation.runs.store import Run
from rrs_program.report.contents import Contents
from rrs_program.report.text import markdown
from tests.command import rrs
from tests.own_runs import SUMS, auto_run, sums_model
from tests.scripted import by_phase


def test_the_figures_by_hand():
    seen = assess([(0.9, True), (0.9, False), (0.95, True), (0.1, False)])
    assert seen.auroc == 3.5 / 4 and seen.accuracy == 0.5
    assert seen.calibration_error == pytest.approx((0.1 + (2.75 - 2)) / 4)
    assert [seen.accuracy_answering(share) for share in (0.25, 0.5, 1)] == pytest.approx([1, 0.75, 0.5])
    assert assess([(1.0, True)]).auroc is None and assess([]) is None


def test_a_calibrated_confidence_is_found_so():
    rng = random.Random(0)
    seen = assess([(chance := rng.random(), rng.random() < chance) for _ in range(5000)])
    assert seen.calibration_error < 0.02 and seen.auroc == pytest.approx(5 / 6, abs=0.02)


@pytest.mark.server
def test_auto_is_set_against_controls_that_share_its_drafts(tmp_path):
    run = auto_run(tmp_path)
    contents = Contents([run.folder])
    summary = contents.sections[0].summary
    rows = {row.method: row for row in summary.rows}
    assert summary.verdict.arm == "rrs-auto" and not summary.warnings
    assert [row.pass_at_1.value for row in rows.values()] == [0.5, 0.75, 0.5]
    assert rows["resample"].comparisons["auto"].difference.value == -0.25
    assert rows["rrs-auto"].metrics()["confidence_auroc"] == rows["rrs-auto"].confidence.auroc
    assert summary.tokens_spent < summary.tokens_alone - 2 * len(SUMS) * rows["base-forced"].tokens
    assert RRSModule.auto().plan in markdown(contents)
    assert all(title in markdown(contents) for title in ("### Against more drafts", "### Confidence"))


@pytest.mark.parametrize("engine", ["sglang", "litellm-chat"])
def test_a_resume_finds_the_stored_log_probabilities(scripted, tmp_path, engine):
    server = scripted(sums_model, lm={"engine": engine})
    options = {"methods": ["base-forced", "rrs-auto"], "track": False, "progress": False, "seed": 0}
    evaluate(SUMS[:4], tmp_path, **options)
    before, asked = {result.key: result.confidence for result in Run(tmp_path).results()}, len(server.asks)
    (tmp_path / "results.jsonl").write_text("")
    evaluate(SUMS[:4], tmp_path, **options)
    assert {result.key: result.confidence for result in Run(tmp_path).results()} == before
    assert len(server.asks) == asked and None not in before.values()


def test_resampling_stops_at_the_first_draft_that_passes(scripted, tmp_path):
    server = scripted(by_phase(["\\boxed{1}", "\\boxed{1}", "\\boxed{3}", "\\boxed{4}"]))
    options = {"verifier": lambda inputs, prediction: prediction.answer == "3", "track": False, "progress": False}
    summary = evaluate([dspy.Example(problem="Which?", gold="3")], tmp_path, methods="resample", **options)
    assert summary.rows[0].pass_at_1.value == 1 and [ask.phase for ask in server.asks] == ["initial"] * 3


@pytest.mark.parametrize("change", [{"when": "unsure"}, {"whole_draft": True}, {"tools": ["python"]}])
def test_a_run_from_before_an_option_does_not_resume_with_it(scripted, tmp_path, change):
    scripted()
    options = {"methods": "rrs", "track": False, "progress": False}
    evaluate(SUMS[:1], tmp_path, **options)
    info = json.loads((tmp_path / "run.json").read_text())
    for name in ("when", "min_confidence", "evidence", "whole_draft", "exit_at", "race", "tool"):
        del info["arms"][0]["definition"][name]
    (tmp_path / "run.json").write_text(json.dumps(info))
    with pytest.raises(RRSError, match="mix two experiments"):
        evaluate(SUMS[:2], tmp_path, **options | change)
    assert evaluate(SUMS[:2], tmp_path, **options).rows[0].scored == 2


@pytest.mark.parametrize(
    ("options", "plan"),
    [
        ({}, "unless the draft fails its verifier. In that case, try a Python program"),
        ({"public_tests": False}, "stop if the rules hold"),
        ({"evidence": "draft", "when": "always"}, "Then try a fresh draft."),
    ],
)
def test_auto_chooses_by_what_the_run_gives_it(scripted, tmp_path, options, plan):
    scripted(lambda ask: "<expression>1</expression>")
    summary = evaluate("game24", tmp_path, limit=1, methods="rrs-auto", track=False, progress=False, **options)
    assert plan in summary.strategies[0]


def test_a_whole_program_is_switched_off_whatever_its_strategy(scripted, tmp_path):
    scripted(sums_model)
    summary = evaluate(SUMS, tmp_path, program=RRSModule.auto(), seed=0, track=False, progress=False)
    assert [row.pass_at_1.value for row in summary.rows] == [0.5, 0.75]


def test_the_flag_runs_auto_in_the_place_of_rrs(scripted, tmp_path):
    url = scripted(by_phase()).url
    printed = rrs("eval", "practice", "--limit", 1, "--auto", "--no-track", "--json", "--url", url, "--out", tmp_path)
    assert [row["method"] for row in json.loads(printed.stdout)["runs"][0]["rows"]] == [
        "base",
        "base-forced",
        "rrs-auto",
    ]
