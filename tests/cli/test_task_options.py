"""A user's own task from the command line."""

import csv
import json

import pytest

from rrs_program import RRSError
from rrs_program.cli.task_options import TaskFlags
from tests.command import refusal, rrs
from tests.evaluation.test_own_task import QUERIES, SQL, mends_sql

TASK = """
import sqlite3
import dspy
from rrs_program import RRSModule
from neighbour import SETUP

class ToSQL(dspy.Signature):
    question: str = dspy.InputField()
    tables: str = dspy.InputField()
    sql: str = dspy.OutputField()

def rows(sql):
    database = sqlite3.connect(":memory:")
    database.executescript(SETUP)
    try:
        return database.execute(sql).fetchall()
    except sqlite3.Error as error:
        return str(error)

def runs(inputs, prediction):
    found = rows(prediction.sql)
    return (False, found) if isinstance(found, str) else True

def same_rows(example, prediction, trace=None):
    return rows(prediction.sql) == rows(example.sql)

def half(example, prediction):
    return same_rows(example, prediction) / 2

program = RRSModule(ToSQL, verifier=runs)
"""


@pytest.fixture
def project(tmp_path):
    (tmp_path / "task.py").write_text(TASK)
    (tmp_path / "neighbour.py").write_text('SETUP = "CREATE TABLE orders(total); INSERT INTO orders VALUES (3), (9)"')
    with (tmp_path / "queries.csv").open("w", newline="") as file:
        csv.writer(file).writerows([["SQL", "Question", "Tables"], *([e.sql, e.question, e.tables] for e in QUERIES)])
    return tmp_path


def test_text_to_sql_runs_on_a_csv_and_is_regraded(scripted, project):
    server = scripted(mends_sql())
    flags = ["--url", server.url, "--out", "run", "--no-track", "--json", "--signature", SQL]
    assert "give a metric" in refusal("eval", "queries.csv", *flags, cwd=project)
    task = ["--metric", "task.py:same_rows", "--verifier", "task.py:runs"]
    (run,) = json.loads(rrs("eval", "queries.csv", *flags, *task, cwd=project).stdout)["runs"]
    assert (run["verdict"]["outcome"], run["verdict"]["difference"]) == ("helps", 1)
    assert "no such table" in server.phase("critique")[0].cue
    (run,) = json.loads(rrs("regrade", "run", "--metric", "task.py:half", "--json", cwd=project).stdout)["runs"]
    assert (run["verdict"]["difference"], run["scores"]) == (0.5, True)


def test_a_program_brings_its_own_signature(scripted, project):
    flags = ["--url", scripted(mends_sql()).url, "--out", "run", "--no-track", "--metric", "task.py:same_rows"]
    assert "Reflection helps" in rrs("eval", "queries.csv", *flags, "--program", "task.py:program", cwd=project).stdout


def test_rrs_data_shows_the_fields(project):
    shown = rrs("data", "queries.csv", "--signature", "task.py:ToSQL", "--limit", 1, cwd=project).stdout
    assert shown.startswith(f"[0]\nquestion: {QUERIES[0].question}\ntables: orders(total)\nsql: {QUERIES[0].sql}\n")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ({"metric": "task.py"}, "--metric takes FILE:NAME"),
        ({"metric": "gone.py:metric"}, "gone.py: no such file"),
        ({"metric": "task.py:metric"}, "has no metric; it defines ToSQL, rows, runs"),
        ({"verifier": "task.py:SETUP"}, "is a str, not a function"),
        ({"metric": "broken.py:metric"}, "cannot be imported at line 2: ZeroDivisionError"),
        ({"signature": "task.py:runs"}, "not a dspy.Signature"),
        ({"signature": "question"}, "question -> answer"),
        ({"signature": "a -> b: Person"}, "cannot read the signature"),
    ],
)
def test_a_wrong_reference_names_its_cause(project, monkeypatch, flags, cause):
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(project)
    (project / "broken.py").write_text("\n1 / 0")
    with pytest.raises(RRSError, match=cause):
        TaskFlags(**flags).options()


@pytest.mark.parametrize(("name", "advice"), [("Needy", "name an instance"), ("made", '--signature "text -> answer"')])
def test_a_program_that_cannot_be_made_or_called_is_refused_at_once(tmp_path, name, advice):
    (tmp_path / "own.py").write_text(
        "import dspy, rrs_program\n"
        "class Needy(dspy.Module):\n"
        "    def __init__(self, signature): self.inner = rrs_program.RRSModule(signature)\n"
        "    def forward(self, text): return self.inner(text=text)\n"
        "made = Needy('text -> label')\n"
    )
    assert advice in refusal("eval", "practice", "--program", f"own.py:{name}", "--out", "run", cwd=tmp_path)
