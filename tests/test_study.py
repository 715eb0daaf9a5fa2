"""The command behind the paper's study, on a scripted model and a scripted judge."""

import json
import subprocess
import sys
from pathlib import Path

from tests.evaluation.study.test_judge import reply
from tests.scripted import Scripted

ROOT = Path(__file__).parents[1]
VERDICT = reply(found_error="yes", kind="calculation")


def model(ask):
    """Only a revision that follows a critique is right."""
    if ask.phase == "critique":
        return "It is wrong."
    is_right = "It is wrong." in ask.prompt
    if "tables" not in ask.prompt:
        return f"\\boxed{{{7 if is_right else 8}}}"
    query = f"SELECT {'n' if is_right else 'm'} FROM t"
    return f"<sql>{query}</sql>" if "</sql>" in ask.cue else query


def write_rows(path, rows):
    path.write_text("\n".join(map(json.dumps, rows)))


def test_one_command_gives_the_tables_and_resumes(scripted, tmp_path):
    (tmp_path / "sql").mkdir()
    (tmp_path / "sql" / "one.sql").write_text("CREATE TABLE t (n int); INSERT INTO t VALUES (7);")
    asked = {"database": "one", "instructions": "", "gold": ["SELECT n FROM t"]}
    write_rows(tmp_path / "sql" / "questions.jsonl", [{"id": n, "question": f"No. {n}?"} | asked for n in range(40)])
    write_rows(tmp_path / "sums.jsonl", [{"question": f"No. {n}?", "answer": "#### 7"} for n in range(70)])
    server = scripted(model)
    with Scripted(lambda ask: VERDICT) as judge:
        words = [sys.executable, "-m", "experiments.study", "run", tmp_path, "--gsm8k", f"gsm8k={tmp_path}/sums.jsonl"]
        words += ["--url", server.url, "--judge-url", judge.url, "--limit", "3", "--critiques", "2"]
        words += ["--out", tmp_path / "runs"]
        printed = subprocess.run(words, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
        for line in ("rrs over direct-revision: +100", "errors identified: 2 of 2", "kinds corrected: 3 calculation"):
            assert printed.count(line) == 2
        assert len(judge.asks) == 10 and (tmp_path / "runs" / "report.html").exists()
        requests = len(server.asks)
        assert subprocess.run(words, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout == printed
        assert (len(server.asks), len(judge.asks)) == (requests, 10)
