import json
import sys

import pytest

from rrs_program.cli import main


@pytest.fixture
def rrs_grade(tmp_path, monkeypatch, capsys):
    def run(rows, *flags):
        path = tmp_path / ("outputs.csv" if isinstance(rows, str) else "outputs.jsonl")
        path.write_text(rows if isinstance(rows, str) else "".join(json.dumps(row) + "\n" for row in rows))
        monkeypatch.setattr(sys, "argv", ["rrs", "grade", str(path), *map(str, flags)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code, *capsys.readouterr()

    return run


def column(out, key):
    return [json.loads(line)[key] for line in out.splitlines()]


def test_json_has_a_line_a_row_in_order(rrs_grade):
    rows = [
        {"output": r"\boxed{\sqrt{8}}", "gold": r"2\sqrt2"},
        {"output": r"\boxed{0.598}", "gold": 0.5978, "benchmark": "minerva_math"},
        {"output": r"\boxed{0.598}", "gold": 0.5978},
        {"output": None, "gold": 0},
        {"output": "Paris.", "gold": "paris"},
        {"output": "So, x is 4.", "gold": "4", "finish_reason": "length"},
        {"output": r"\boxed{4.3}", "gold": ["4.2"], "benchmark": "olympiadbench", "error": "1e-1"},
    ]
    status, out, err = rrs_grade(rows, "--json")
    assert (status, err) == (0, "")
    assert column(out, "answer") == [r"\sqrt{8}", "0.598", "0.598", None, "Paris", None, "4.3"]
    assert column(out, "correct") == [True, True, False, False, True, False, True]


def test_the_summary_of_a_csv_with_a_tolerance(rrs_grade):
    status, out, _ = rrs_grade("Output,Gold\nThe answer is 104.,100\nNo idea.,1\n", "--tolerance", 0.05)
    assert status == 0
    assert out.splitlines()[1].split() == ["(unnamed)", "2", "1", "50.0%", "1", "no", "answer"]


def test_gold_answers_are_looked_up(rrs_grade, tmp_path):
    problems = tmp_path / "mine.csv"
    problems.write_text("id,problem,answer\n7,Double 4,8\n")
    _, out, _ = rrs_grade([{"output": r"\boxed{8}", "problem_id": 7}], "--problems", problems, "--json")
    assert column(out, "correct") == [True]
    status, _, err = rrs_grade([{"output": "", "problem_id": 9}], "--problems", problems)
    assert status == 1
    assert "row 1: --problems has no problem '9'" in err


@pytest.mark.parametrize("flags", [[], ["--no-sandbox"]])
def test_code(rrs_grade, tmp_path, flags):
    tests = json.dumps([{"input": "21", "output": "42", "testtype": "stdin"}])
    problems = tmp_path / "coding.jsonl"
    problems.write_text(json.dumps({"question_id": "d", "question_content": "Double it.", "public_test_cases": tests}))
    outputs = ["```python\nprint(int(input()) * 2)\n```", "```\nprint(1)\n```", "```\n1 / 0\n```", "I give up."]
    rows = [{"output": output, "problem_id": "d"} for output in outputs]
    _, out, _ = rrs_grade(rows, "--problems", problems, "--json", *flags)
    assert column(out, "verdict") == ["passed", "wrong_answer", "crash", "no_code"]


@pytest.mark.parametrize(
    ("rows", "flags", "message"),
    [
        ([], [], "has no rows"),
        ([{"output": "1", "gold": "1"}, {"reply": "1", "gold": "1"}], [], "row 2: has no 'output' column"),
        ([{"output": "1", "gold": " "}], [], "row 1: has no 'gold'"),
        ([{"output": ["1", "2"], "gold": "1"}], [], "row 1: 'output' is a list"),
        ([{"output": "1", "gold": "1", "benchmark": "olympiadbench", "error": "big"}], [], "row 1: the allowed error"),
        ([{"output": "1", "gold": "1"}], ["--tolerance", "5"], "0.01 is 1%"),
        ([{"output": "1", "gold": "1"}], ["--tolerance", "nan"], "0.01 is 1%"),
    ],
)
def test_a_mistake_is_one_line(rrs_grade, rows, flags, message):
    status, out, err = rrs_grade(rows, "--json", *flags)
    assert (status, out, err.count("\n")) == (1, "", 1)
    assert message in err
