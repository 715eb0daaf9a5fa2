"""Files that could be read as something else than their authors meant."""

import json

import pytest

from rrs_program.errors import InputError
from rrs_program.evaluation.data.problems import read_problems


@pytest.mark.parametrize(
    "typed", [r"\frac{1}{2}", r"2 \times 3", r"\boxed{1}", r"x \to 0", r"\rho", r"5\text{ cm}", r"\sqrt2"]
)
@pytest.mark.parametrize("row", ['{{"problem": "p", "gold": "{}"}}', '{{"problem": "Find {}.", "gold": "1"}}'])
def test_json_with_single_backslashes(tmp_path, typed, row):
    (path := tmp_path / "p.jsonl").write_text('{"problem": "p", "gold": "1"}\n' + row.format(typed))
    with pytest.raises(InputError, match=r"(row|line) 2.*backslash of LaTeX must be doubled"):
        read_problems(path)


@pytest.mark.parametrize("typed", [r"x \neq 0", r"x \ne 0", r"\\sqrt{4} \times 3"])
def test_what_may_be_a_single_backslash_is_warned_of(tmp_path, caplog, typed):
    (path := tmp_path / "p.jsonl").write_text(f'{{"problem": "{typed}", "gold": "1"}}')
    assert read_problems(path) and "row 1" in caplog.text and "must be doubled" in caplog.text


def test_real_tabs_and_line_breaks_are_no_latex(tmp_path):
    text = "def f():\n\ttext = 1\n\ttimes = 2\n\treturn\r\nequal\tan apple\nnothing"
    (path := tmp_path / "p.jsonl").write_text(json.dumps({"problem": text, "gold": "\\frac{1}{2}"}))
    assert read_problems(path)[0]["problem"] == text


@pytest.mark.parametrize("signature", [None, "problem -> gold"])
def test_mangled_gold_answers_are_named_and_honest_ones_are_not(tmp_path, caplog, signature):
    mangled = ["01. Feb", "1/2/2026", "2026-01-02 00:00:00", "Feb-01", "03.04.2026", "1.09951E+12"]
    honest = [("On what date is it due?", "1/2/2026"), ("Mass?", "4.5e33"), ("Mass?", "4.50E+33"), ("Half?", "1/2")]
    rows = [("Simplify it.", gold) for gold in mangled] + honest + [("How many?", "3 marbles"), ("Version?", "1.2.3")]
    (path := tmp_path / "p.csv").write_text("problem,gold\n" + "".join(f"{problem},{gold}\n" for problem, gold in rows))
    assert len(read_problems(path, signature=signature)) == len(rows)
    assert all(f"row {number} ({gold})" in caplog.text for number, gold in enumerate(mangled, 2))
    assert caplog.text.count("row ") == len(mangled)


@pytest.mark.shared
def test_published_problems_raise_no_alarm(shared, tmp_path, caplog):
    for path in [*(shared / "benchmarks").glob("m*.jsonl"), shared / "benchmarks" / "gsm8k.jsonl"]:
        rows = [{"problem": each["problem"], "gold": each["gold"]} for each in read_problems(path)]
        (own := tmp_path / "own.json").write_text(json.dumps(rows))
        assert len(read_problems(own)) == len(rows)
    assert "spreadsheet" not in caplog.text


def test_a_copy_of_livecodebench_with_its_script(tmp_path):
    (tmp_path / "code_generation_lite.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for name in ("test", "test2", "test10"):
        row = {"question_id": name, "question_content": "Print 1.", "public_test_cases": [{"input": "", "output": "1"}]}
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(row))
    assert [problem["id"] for problem in read_problems(f"livecodebench={tmp_path}")] == ["test", "test2", "test10"]
    assert not (tmp_path / "ran").exists()
