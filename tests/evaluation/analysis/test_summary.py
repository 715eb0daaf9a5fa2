import json
import re
import tracemalloc

import pytest

from rrs_program.evaluation.analysis.rows import Critiques, Flips
from rrs_program.evaluation.analysis.summary import summarise
from tests.report.runs import CRITIC, WRITER, critic_run, result, step, write_run


def arms(control, cycle, **fields):
    """Results of the control and of the cycle, from a string each: 1 is right, 0 wrong, E an error."""
    grades = {"1": True, "0": False, "E": None}
    both = {"base-forced": control, "rrs": cycle}
    return [result(arm, n, grades[mark], **fields) for arm, marks in both.items() for n, mark in enumerate(marks)]


def row(summary, arm, benchmark="sums"):
    [found] = [row for row in summary.rows if (row.arm, row.benchmark) == (arm, benchmark)]
    return found


@pytest.mark.parametrize(
    ("control", "cycle", "outcome", "words"),
    [
        ("0" * 30, "1" * 10 + "0" * 20, "helps", "Reflection helps: rrs scores +33.3 points"),
        ("1" * 30, "0" * 10 + "1" * 20, "hurts", "Reflection hurts: rrs scores -33.3 points"),
        ("0" * 30, "1" + "0" * 29, "cannot_tell", "that size would take about"),
        ("0" * 30, "0" * 30, "cannot_tell", "2.0 points would take about"),
        pytest.param("0" * 200, "0" * 200, "cannot_tell", "Any difference is small", id="a large tie"),
        ("", "11", "none", "needs graded results of both"),
        ("EE", "11", "none", "incomplete (2 errors)"),
        ("", "", "none", "No verdict"),
    ],
)
def test_verdict(tmp_path, control, cycle, outcome, words):
    summary = summarise(write_run(tmp_path, arms(control, cycle)))
    assert summary.verdict.outcome == outcome
    assert words in summary.verdict.sentence
    assert json.loads(json.dumps(summary.to_dict(), allow_nan=False))["verdict"]["outcome"] == outcome
    assert summary.verdict.sentence in repr(summary)


@pytest.mark.parametrize(("cycle", "named"), [("1" + "0" * 29, True), ("1" * 25 + "0" * 5, False), ("", True)])
def test_the_verdict_names_a_method_with_a_larger_clear_gain(tmp_path, cycle, named):
    others = [result(arm, n, n < right) for arm, right in (("vote", 15), ("rrs-auto", 20)) for n in range(30)]
    if not cycle:
        others = [result("vote", n, n < 20) for n in range(30)]
    verdict = summarise(write_run(tmp_path, arms("0" * 30, cycle) + others)).verdict
    best = "rrs-auto" if cycle else "vote"
    assert verdict.best_arm == (best if named else None)
    assert (f"another method's: {best} scores +66.7 points against base-forced" in verdict.sentence) == named


def test_the_verdict_gives_the_money_beside_the_tokens(tmp_path):
    spent = {"base-forced": {"tokens": 100, "cost": 0.01}, "rrs": {"tokens": 180, "cost": 0.0327}}
    verdict = summarise(write_run(tmp_path, [result(arm, 0, True, **spent[arm]) for arm in spent])).verdict
    assert "for 80% more tokens and 3.3 times the money" in verdict.sentence
    assert (verdict.token_ratio, verdict.cost_ratio) == pytest.approx((1.8, 3.27))


def test_errors_and_missing_results_are_left_out_and_reported(tmp_path):
    summary = summarise(write_run(tmp_path, arms("1110000", "11EE"), planned={"rrs": {"sums": 7}}))
    cycle = row(summary, "rrs")
    assert (cycle.pass_at_1.value, cycle.scored, cycle.errors, cycle.missing) == (1, 2, 2, 3)
    assert (summary.verdict.difference, summary.verdict.problems, summary.verdict.complete) == (0, 2, False)
    assert "incomplete (2 errors and 3 results missing)" in summary.verdict.sentence
    assert summary.warnings[0].startswith("Incomplete")


def test_an_arm_with_no_results_yet_has_a_row(tmp_path):
    summary = summarise(write_run(tmp_path, arms("1", "1"), planned={"rrs": {"later": 5}}))
    assert row(summary, "rrs", "later").metrics() == {"scored": 0, "errors": 0, "missing": 5}
    assert row(summary, "rrs", None).missing == 5


def test_a_retried_error_counts_as_its_last_line(tmp_path):
    summary = summarise(write_run(tmp_path, [*arms("1", "E"), result("rrs", 0, True)]))
    assert (row(summary, "rrs").scored, summary.verdict.complete, summary.warnings) == (1, True, [])


def test_problems_weigh_the_same_and_pairs_are_of_one_sample(tmp_path):
    results = [result("rrs", "many", sample == 3, sample=sample) for sample in range(4)]
    results += [result("base-forced", "many", False, sample=3), *arms("1", "1")]
    summary = summarise(write_run(tmp_path, results))
    assert row(summary, "rrs").pass_at_1.value == (0.25 + 1) / 2
    assert summary.verdict.difference == (1 + 0) / 2
    assert "different numbers of problems or samples" in summary.warnings[0]


def test_samples_with_one_draft_are_not_independent(tmp_path):
    def run(name, digest):
        results = [result("rrs", p, s < 4, sample=s, draft_digest=digest(s)) for p in range(30) for s in range(8)]
        return summarise(write_run(tmp_path / name, results))

    same, varied = run("same", lambda sample: "x"), run("varied", str)
    assert "30 problems every sample's draft is the same text" in same.warnings[0]
    assert not varied.warnings
    assert (same.rows[0].independent_samples, varied.rows[0].independent_samples) == (30, 240)
    assert same.rows[0].pass_at_1.low < varied.rows[0].pass_at_1.low - 0.05


def test_the_verdict_pools_benchmarks_and_other_claims_are_adjusted(tmp_path):
    results = [r for name in "ab" for r in arms("0" * 30, "1" * 6 + "0" * 24, benchmark=name)]
    results += [result("rrs", p, False, benchmark=name, variant="terse") for name in "ab" for p in range(30)]
    summary = summarise(write_run(tmp_path, results))
    assert (summary.verdict.arm, summary.verdict.outcome, summary.verdict.problems) == ("rrs", "helps", 60)
    pooled, part = (row(summary, "rrs", name).comparisons["base_forced"] for name in (None, "a"))
    assert pooled.primary and pooled.p_adjusted == pooled.difference.p
    assert part.difference.p < 0.05 and not part.significant
    assert row(summary, "rrs:terse", None).comparisons["rrs"].difference.value == pytest.approx(-0.2)
    assert all(re.fullmatch(r"\w+", name) for each in summary.rows for name in each.metrics())


def test_an_ablation_is_set_against_the_cycle_with_its_wording(tmp_path):
    names = [("rrs", None), ("rrs", "terse"), ("direct-revision", "terse"), ("vote", None)]
    summary = summarise(write_run(tmp_path, [result(method, 0, True, variant=variant) for method, variant in names]))
    against = {each.arm: each.comparisons["rrs"].against for each in summary.rows[1:]}
    assert against == {"rrs:terse": "rrs", "direct-revision:terse": "rrs:terse", "vote": "rrs"}


def test_flips_and_critiques(tmp_path):
    cases = [
        (False, True, False, False),
        (False, True, True, True),
        (True, False, False, False),
        (True, True, False, True),
        (True, True, False, True),
        (False, False, False, None),
        (True, None, False, False),
    ]
    results = [
        result("rrs", number, last, initial_correct=first, draft_cut_off=cut, critique_sound=sound)
        for number, (first, last, cut, sound) in enumerate(cases)
    ]
    [cycle] = summarise(write_run(tmp_path, results)).rows
    assert cycle.flips == {"finished": Flips(wrong=2, fixed=1, right=3, broke=1), "cut_off": Flips(wrong=1, fixed=1)}
    assert cycle.critiques == Critiques(wrong=2, caught=1, right=3, false_alarms=1)
    assert (cycle.metrics()["critique_accuracy"], cycle.cut_off) == (3 / 5, 1 / 6)


def test_tokens_and_cache_reuse(tmp_path):
    draft = step(tokens=100, cached_tokens=15)
    steps = [
        draft,
        step("critique", tokens=20, reusable_tokens=100, cached_tokens=130),
        step("revise", tokens=30, reusable_tokens=100, cached_tokens=50),
        step("revise", tokens=5, key="", fork=1, reusable_tokens=100, cached_tokens=0, finish_reason="aborted"),
    ]
    uncounted = step("critique", "No count.", tokens=1, reusable_tokens=100)
    results = [
        result("rrs", 0, True, steps=steps),
        result("own", 0, True, steps=[draft, uncounted], tokens=108, untraced_tokens=7),
    ]
    summary = summarise(write_run(tmp_path, results))
    assert (row(summary, "rrs").cache_reuse, row(summary, "own").cache_reuse) == (0.75, None)
    assert row(summary, "rrs").phase_tokens == {"draft": 100, "critique": 20, "revision": 35, "program": 0, "other": 0}
    assert row(summary, "own").phase_tokens["other"] == 7
    assert (summary.tokens_spent, summary.tokens_alone) == (163, 263)


def test_tokens_by_model(tmp_path):
    summary = summarise(critic_run(tmp_path))
    cycle = row(summary, "rrs")
    assert cycle.to_dict()["model_tokens"] == cycle.model_tokens == {WRITER: 1200, CRITIC: 30}
    assert row(summary, "base-forced").model_tokens == {WRITER: 1000}
    assert cycle.metrics()["tokens_model_openai_critic_latest"] == 30


def test_steps_that_name_no_model_are_left_out(tmp_path):
    results = [result("rrs", 0, True, steps=[step(), step("critique", model=CRITIC)]), *arms("1", "")]
    summary = summarise(write_run(tmp_path, results))
    assert (row(summary, "rrs").model_tokens, row(summary, "base-forced").model_tokens) == ({CRITIC: 10}, {})


def test_mlflow_takes_any_models_name(tmp_path):
    from mlflow.utils.validation import _validate_metric

    names = ["local//models/../m/", "a/m-1.5", "a/m-1_5", "漢@x+y", "long/" * 80]
    steps = [step(tokens=tokens, model=name) for tokens, name in enumerate(names)]
    [cycle] = summarise(write_run(tmp_path, [result("rrs", 0, True, steps=steps)])).rows
    by_model = {name: value for name, value in cycle.metrics().items() if name.startswith("tokens_model_")}
    assert sorted(by_model.values()) == [0, 1, 2, 3, 4]
    for name, value in by_model.items():
        _validate_metric(name, value, 0, 0)


def test_names_stay_text_in_a_notebook(tmp_path):
    summary = summarise(write_run(tmp_path, arms("1", "1", benchmark="<script>\x1b[2J")))
    assert "<script>" not in summary._repr_html_() and "&lt;script&gt;" in summary._repr_html_()
    assert "\x1b" not in repr(summary) and "budget 512" in repr(summary)


def test_no_text_is_held(tmp_path):
    text = "x" * 50_000
    run = write_run(tmp_path, (result("rrs", n, True, answer=text, steps=[step(text=text)]) for n in range(200)))
    tracemalloc.start()
    summarise(run)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 200 * len(text) / 5
