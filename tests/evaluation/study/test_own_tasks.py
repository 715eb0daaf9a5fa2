"""The judge and people's ratings, on runs of a user's own task or whole program."""

import json

import dspy
import pytest
from typer.testing import CliRunner

from rrs_program.cli import app
from rrs_program.evaluation.runs import StepRecord
from rrs_program.evaluation.study.blinding import NO_GOLD, blinded
from rrs_program.evaluation.study.figures import study_tables
from rrs_program.evaluation.study.paths import cycles
from tests.evaluation.study.runs import Builder, read_csv, table, write_csv
from tests.own_runs import SECRET, TABLES, program_run, query, run_of, scored_run, sql_run
from tests.scripted import Scripted

pytestmark = pytest.mark.server
MARKS = {"reasons": "Because.", "coherence": 4, "completeness": 3, "found_error": "yes", "kind": "logic"}


def rrs(*words):
    done = CliRunner().invoke(app, [*map(str, words), "--json"], catch_exceptions=False)
    return json.loads(done.stdout)


def shown(run, arm="rrs"):
    return {result.problem_id: items for result, items in blinded(run, run.results()) if result.arm == arm}


@pytest.mark.parametrize(
    ("make", "critiques", "sampled"),
    [(sql_run, ["4 of 4"], 5), (scored_run, ["6 of 6"], 6), (program_run, [], 12)],
)
def test_a_run_is_judged_and_rated(tmp_path, make, critiques, sampled):
    run = make(tmp_path)
    with Scripted(lambda ask: "".join(f"[[ ## {name} ## ]]\n{mark}\n\n" for name, mark in MARKS.items())) as server:
        judged = rrs("judge", run.folder, "--url", server.url)
    assert judged["readable"] == judged["questions"] == len(server.asks)
    rates = [found for found in judged["tables"] if found["title"].startswith("Error Identification")]
    assert [row[2] for found in rates for row in found["rows"]] == critiques

    made = rrs("ratings", "export", run.folder)
    assert made["problems"] == sampled
    seen = [ask.prompt for ask in server.asks] + [path.read_text("utf-8") for path in tmp_path.glob("sheets-1/*")]
    assert not any(hidden in text for text in seen for hidden in (SECRET, "of 10:", "rrs-only", "[CRITIQUE]"))
    rows = [row | {"coherence (1-5)": "2"} for row in read_csv(tmp_path / "sheets-1" / "reasoning.csv")]
    assert rrs("ratings", "import", run.folder, write_csv(tmp_path / "a.csv", rows))["new"] == len(rows)
    tables = study_tables(run)
    assert {row["Coherence"][:4] for row in table(tables, "Reasoning")} == {"4.00"}
    assert {row["Coherence"][:4] for row in table(tables, "People's")} == {"2.00"}


def test_raters_see_the_inputs_and_the_gold_output(tmp_path):
    texts = shown(sql_run(tmp_path, problems=1))["0"]["critique"].texts
    assert "order No. 0" in texts["problem"] and TABLES in texts["problem"]
    assert (texts["reference_answer"], texts["draft_answer"]) == (query(0), query(0, "id"))


@pytest.mark.parametrize("options", [{}, {"shift": -10}, {"factor": 0.1}])
def test_only_the_top_score_is_right(tmp_path, options):
    items = shown(scored_run(tmp_path, **options))
    assert [len(items[name]) for name in "0123"] == [2, 2, 1, 3]
    assert items["0"]["critique"].texts["reference_answer"] == NO_GOLD


def test_a_metric_for_mathematics_keeps_its_gold_answer(tmp_path):
    examples = [dspy.Example(problem="What is 3 + 4?", gold="7")]
    run = run_of(tmp_path, lambda ask: "\\boxed{6}", examples, metric=lambda example, prediction, trace=None: False)
    texts = shown(run)["0"]["critique"].texts
    assert (texts["reference_answer"], texts["draft_answer"]) == ("7", "6")


def test_of_several_forks_raters_see_the_one_with_the_final_outputs(tmp_path):
    steps = [
        ("initial", "P", "<a>1</a><b>x</b>"),
        ("revise", "R", "First <a>2</a><b>x</b>"),
        ("revise", "R", "Second <a>2</a><b>y</b>", {"fork": 1}),
    ]
    builder = Builder(tmp_path).add(0, "rrs", steps, "-", outputs={"a": 2, "b": "y"})
    builder.problems[0].input_fields = {"question": "?"}
    reasoning = shown(builder.write())["0"]["reasoning"].texts["reasoning"]
    assert "Second" in reasoning and "First" not in reasoning


@pytest.mark.filterwarnings("ignore:Free text seldom agrees")
def test_a_program_shows_one_line_of_work_for_each_module(tmp_path):
    texts = shown(program_run(tmp_path, problems=2, forks=2))["1"]["reasoning"].texts
    counts = [texts["reasoning"].count(words) for words in ("<keywords>", "Plan first", "Adding up", "One part")]
    assert counts == [1, 2, 2, 2]
    assert texts["reference_answer"] == texts["final_answer"] == '{"total": "2"}'


def test_modules_that_ran_at_once_are_told_apart():
    def step(key, phase, prompt, reusable=0):
        counts = {"prompt_tokens": prompt, "reusable_tokens": reusable, "completion_tokens": 5, "characters": 1}
        return StepRecord(key=key, phase=phase, finish_reason="stop", **counts)

    drafts = [step("a", "initial", 10), step("b", "initial", 20), step("c", "call", 10)]
    found = cycles([*drafts, step("A", "critique", 30, 14), step("B", "critique", 40, 24)])
    assert ["".join(step.key for step in cycle) for cycle in found] == ["aA", "bB", "c"]
