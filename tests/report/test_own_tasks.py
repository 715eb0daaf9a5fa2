"""The report of a user's own task or whole program, as text. `test_page.py` opens the same runs in a browser."""

import json
import re
import zlib
from base64 import b64decode

import pytest
from rich.console import Console

from rrs_program.evaluation.analysis import fields
from rrs_program.evaluation.analysis.outcomes import outcomes, scores
from rrs_program.report import text
from rrs_program.report.contents import Contents
from rrs_program.report.page import write_page
from tests.own_runs import SECRET, program_run, scored_run, sql_run
from tests.report.runs import result, write_run

pytestmark = pytest.mark.server


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    return {
        "unpriced": sql_run(folder / "unpriced", prices=None),
        "scored": scored_run(folder / "scored"),
        "program": program_run(folder / "program"),
    }


def section_of(run):
    return Contents([run.folder]).sections[0]


def rows(table):
    return {row[0]: dict(zip(table.columns, row, strict=True)) for _, group in table.groups for row in group}


def terminal(contents):
    console = Console(width=80)
    with console.capture() as capture:
        text.print_report(contents, console)
    return capture.get()


def test_cost_is_in_dollars_or_unknown(runs):
    (priced,), (unpriced,) = (section_of(runs[name]).comparison() for name in ("scored", "unpriced"))
    own = [result.cost for result in runs["scored"].results() if result.arm == "rrs"]
    assert float(rows(priced)["rrs"]["Cost"].removeprefix("$")) == pytest.approx(sum(own) / len(own), rel=0.01)
    assert "the run spent $0.0" in priced.note
    assert {row["Cost"] for row in rows(unpriced).values()} == {"unknown"} and "$" not in unpriced.note


def test_format_1_has_no_cost_column(tmp_path):
    run = write_run(tmp_path, [result("rrs", 0, True)])
    run.info_path.write_text(run.info.model_copy(update={"format_version": 1}).model_dump_json())
    (table,) = section_of(run).comparison()
    assert "Cost" not in table.columns and "Cost" not in table.note


@pytest.mark.parametrize(
    ("options", "scale", "mean", "shown"),
    [
        ({}, "0 to 10", "8.5 [", ["8", "3"]),
        ({"shift": -10}, "-10 to 0", "-1.5 [", ["-2", "-7"]),
        ({"factor": 0.1}, "in percent", "85.0 [", ["0.8", "0.3"]),
    ],
)
def test_scores_are_on_their_scale(tmp_path, options, scale, mean, shown):
    section = section_of(scored_run(tmp_path, **options))
    comparison, moves, *_ = section.tables()
    assert rows(comparison)["rrs"]["Score"].startswith(mean) and scale in comparison.note
    assert (rows(moves)["rrs"]["Finished: rose"], rows(moves)["rrs"]["Finished: fell"]) == ("4/6", "2/6")
    results = {result.problem_id: result for result in section.run.results() if result.arm == "rrs"}
    assert scores(results["0"], section.summary) == shown
    assert [outcomes(results[name], section.summary) for name in "0123"] == [
        ["lower score", "rose"],
        ["lower score", "fell"],
        ["top score"],
        ["top score", "rose"],
    ]


@pytest.mark.parametrize("form", [terminal, text.markdown, lambda contents: json.dumps(contents.to_dict())])
def test_each_module_has_a_verdict(runs, form):
    shown = form(Contents([runs["program"].folder]))
    assert "Reflection in solve earns its tokens" in shown and "Reflection in plan has shown no gain" in shown


def test_the_settings_name_the_task(runs):
    own, program = (section_of(runs[name]).settings for name in ("unpriced", "program"))
    assert (own["signature"], own["graded by"]) == ("question, tables -> sql", "same_text")
    assert "signature" not in program  # An inferred one would call `note` an output.


def test_unlike_runs_side_by_side(runs, tmp_path):
    contents = Contents([run.folder for run in runs.values()])
    score, *_, cost = contents.models
    assert score.title == "Score, by model" and "otherwise in the metric's units" in score.note
    assert [cell[0] if "$" in cell else cell for cell in rows(cost)["rrs"].values()] == ["rrs", "unknown", "$", "$"]
    assert write_page(contents, tmp_path / "report.html", 150).samples == 28


@pytest.mark.parametrize("name", ["unpriced", "program"])
def test_a_column_that_the_task_does_not_use_is_nowhere_in_the_page(runs, tmp_path, name):
    write_page(Contents([runs[name].folder]), tmp_path / "report.html", 150)
    page = (tmp_path / "report.html").read_text()
    packed = re.findall(r'<script type="text/plain" id="[^"]+">([^<]+)', page)
    unpacked = b"".join(zlib.decompress(b64decode(part)) for part in packed).decode()
    assert "No. 3" in unpacked and SECRET not in page + unpacked and SECRET in runs[name].problems_path.read_text()


def test_a_value_is_its_text_or_json():
    assert fields.named({"a": " x\n", "b": ["é"], "c": None}) == [("a", " x\n"), ("b", '["é"]'), ("c", "null")]
    assert fields.text_of(list(range(40))).startswith("[\n  0,\n")
