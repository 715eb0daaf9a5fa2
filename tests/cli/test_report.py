import json
import subprocess
import sys
from types import SimpleNamespace

import pytest
from bs4 import BeautifulSoup
from markdown_it import MarkdownIt

from rrs_program.cli.report import show
from rrs_program.errors import InputError
from rrs_program.evaluation.analysis.texts import label
from rrs_program.evaluation.study.figures import StudyTable
from rrs_program.integrations import tracking
from rrs_program.report import contents
from tests.report.runs import CRITIC, HOSTILE, WRITER, critic_run, hostile_run, plain_run, result, write_run


def rrs(*arguments, flags=()):
    command = [sys.executable, *flags, "-m", "rrs_program.cli", *map(str, arguments)]
    return subprocess.run(command, capture_output=True, encoding="utf-8", env={"COLUMNS": "80", "PYTHONUTF8": "1"})


def test_the_command_fits_80_columns_and_needs_no_dspy(tmp_path):
    plain_run(tmp_path)
    done = rrs("report", tmp_path, flags=["-X", "importtime"])
    lines = done.stdout.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0 and (tmp_path / "report.html").is_file()
    assert "scipy" in imported and not imported & {"dspy", "mlflow", "torch", "sphinx"}
    assert [line.split()[0] for line in lines if len(line) > 80] == ["Warning:", "Reflection"]
    assert "budget 512" in done.stdout
    assert any(line.split()[:3] == ["rrs", "73.7", "[58.0,"] and "+26.3*" in line for line in lines)


@pytest.mark.parametrize("form", [{}, {"markdown": True}])
def test_tokens_are_split_by_model_only_if_there_are_several(tmp_path, capsys, form):
    show([critic_run(tmp_path / "two").folder], **form)
    lines = [line.replace("|", " ").split()[-3:] for line in capsys.readouterr().out.splitlines()]
    assert ["rrs", WRITER, "1,200"] in lines and ["rrs", CRITIC, "30"] in lines
    show([critic_run(tmp_path / "one", critic=WRITER).folder], **form)
    assert "Tokens by model" not in capsys.readouterr().out


def test_a_folder_that_is_no_run_is_one_line(tmp_path):
    done = rrs("report", tmp_path)
    assert (done.returncode, done.stdout) == (1, "")
    assert done.stderr == f"rrs: {tmp_path} is not a run folder: it has no run.json\n"


def test_json_of_several_runs(tmp_path, capsys):
    plain_run(tmp_path / "a")
    write_run(tmp_path / "b", [result("rrs", 0, True)], settings={"budget": 64})
    show([tmp_path / "a", tmp_path / "b", tmp_path / "a"], as_json=True)
    report = json.loads(capsys.readouterr().out)
    verdicts = {run["name"]: run["verdict"]["outcome"] for run in report["runs"]}
    assert verdicts == {"made-up (a)": "helps", "made-up (b)": "none"}
    assert report["warnings"] == ["The runs differ in budget."]
    assert [str(page) for page in tmp_path.glob("*/report*")] == [report["page"]] == [str(tmp_path / "a/report.html")]


def test_markup_stays_text_in_the_terminal(tmp_path, capsys):
    hostile_run(tmp_path)
    show([tmp_path])
    printed = capsys.readouterr().out
    assert label(HOSTILE) in printed and "[bold red]x[/] :smile:" in printed
    assert "\x1b" not in printed and "\u202e" not in printed


def test_markup_stays_text_in_markdown(tmp_path, capsys):
    hostile_run(tmp_path)
    show([tmp_path], markdown=True)
    page = BeautifulSoup(MarkdownIt().enable("table").render(capsys.readouterr().out), "html.parser")
    assert not page.select("script, img, a, em, code")
    cells = [[cell.text for cell in line.select("td")] for line in page.table.select("tbody tr")]
    assert cells[0][:3] == [label(HOSTILE), f"rrs:{label(HOSTILE)}", "100.0 [20.7, 100.0]"]
    assert len(cells) == 3


@pytest.mark.parametrize("form", [{}, {"markdown": True}, {"as_json": True}])
def test_the_study_is_shown_in_every_form(tmp_path, capsys, monkeypatch, form):
    table = StudyTable("Coherence by a judge", "Model-labelled.", ["Method", "<b>Mean"], [["rrs", "4.25"]])
    monkeypatch.setattr(contents, "study_tables", lambda run: [table])
    write_run(tmp_path, [result("rrs", 0, True)])
    show([tmp_path], **form)
    page = BeautifulSoup((tmp_path / "report.html").read_text("utf-8"), "html.parser").main.text
    for shown in (capsys.readouterr().out, page):
        assert all(words in shown for words in (table.title, table.note, "4.25"))
    assert "<b>Mean" in page


@pytest.mark.parametrize("results", [[], [result("rrs", 0, None)], [result("own", 0, True)]])
def test_a_run_with_little_in_it(tmp_path, capsys, results):
    write_run(tmp_path, results)
    show([tmp_path])
    assert "No verdict" in capsys.readouterr().out and "No verdict" in (tmp_path / "report.html").read_text("utf-8")


def test_the_page_goes_to_the_runs_tracker(tmp_path, monkeypatch):
    run, logged = write_run(tmp_path, []), SimpleNamespace()
    run.info_path.write_text(run.info.model_copy(update={"mlflow": {"run_id": "7"}}).model_dump_json())
    monkeypatch.setattr(tracking, "log_file", lambda state, path: vars(logged).update(state, page=path.read_bytes()))
    show([tmp_path])
    assert logged.run_id == "7" and logged.page.rstrip().endswith(b"</html>")


def test_bad_options(tmp_path, capsys):
    write_run(tmp_path, [])
    with pytest.raises(InputError, match="one of --json and --markdown"):
        show([tmp_path], as_json=True, markdown=True)
    with pytest.raises(InputError, match=r"cannot write .*absent"):
        show([tmp_path], html=tmp_path / "absent" / "page.html")
    assert "No verdict" in capsys.readouterr().out
