"""Files that could be read as something else than their authors meant."""

import json
import re
from datetime import datetime

import dspy
import pytest

from rrs_program.errors import InputError
from rrs_program.evaluation.data.examples import gather
from rrs_program.evaluation.data.problems import read_problems


@pytest.mark.parametrize(
    "typed", [r"\frac{1}{2}", r"2 \times 3", r"\boxed{1}", r"x \to 0", r"\rho", r"5\text{ cm}", r"\sqrt2"]
)
@pytest.mark.parametrize("row", ['{{"problem": "p", "gold": "{}"}}', '{{"problem": "Find {}.", "gold": "1"}}'])
def test_json_with_single_backslashes(tmp_path, typed, row):
    (path := tmp_path / "p.jsonl").write_text('{"problem": "p", "gold": "1"}\n' + row.format(typed))
    with pytest.raises(InputError, match=r"(row|line) 2.*backslash of LaTeX must be doubled"):
        read_problems(path)


@pytest.mark.parametrize(
    "typed",
    [
        *(r"x \neq 0", r"x \ne 0", r"\\sqrt{4} \times 3", r"x\neq0", r"x \ne y", r"2\to3", r"$x \to y$", r"h\nu"),
        *(r"\neg", r"a\nmid b", r"5\rm cm", r"A^\top", r"\tan z", r"Light.\nIt has $h\nu = 3$.", r"Go.\nLet x\ne y"),
    ],
)
def test_what_may_be_a_single_backslash_is_warned_of(tmp_path, caplog, typed):
    (path := tmp_path / "p.jsonl").write_text(f'{{"problem": "{typed}", "gold": "1"}}')
    assert read_problems(path) and "row 1" in caplog.text and "must be doubled" in caplog.text


def test_real_tabs_and_line_breaks_are_no_latex(tmp_path):
    text = "def f():\n\ttext = 1\n\ttimes = 2\n\treturn\r\nequal\tan apple\nnothing"
    (path := tmp_path / "p.jsonl").write_text(json.dumps({"problem": text, "gold": "\\frac{1}{2}"}))
    assert read_problems(path)[0]["problem"] == text


@pytest.mark.parametrize(
    "typed",
    [
        *(r"\theta_1", r"\tanh x", r"\rho_0", r"\tau_0", r"5\text {cm}", r"\texttt{a}", r"90\textdegree"),
        *(r"\therefore", r"\tbinom{4}{2}", r"\bf x", r"B\flat", r"x \ne y, \theta_1"),
    ],
)
def test_what_can_only_be_latex_is_refused(tmp_path, typed):
    (path := tmp_path / "p.jsonl").write_text(f'{{"problem": "p", "gold": "{typed}"}}')
    with pytest.raises(InputError, match=r"row 1.*must be doubled"):
        read_problems(path)


@pytest.mark.parametrize(
    "text",
    [
        *("def f():\n\tto = top\n\ttop = 1\n\ttext = 2", "if x:\n\top = 1\n\text = 2\n\to += 1\n\tau = 3\n\tfrac = 4"),
        *("Let a = 1\ne = 5\nu = 3", "Name a fruit,\neg apples", "lo = 0\nmid = 4\ni = 2", "Pick:\nd) 1\ne) 2"),
        *("N M\nu_1 v_1\nu_2 v_2", "a\nb\nc\nd\ne", "name\top\tan\nx\ty\tz", "Page 1\frace on", "It is $5.\nu = $3"),
        *("It\nexists here", "id\tau1\nx\ty", "f s\r\ne t\r\nt l"),
    ],
)
def test_prose_and_code_raise_no_alarm(tmp_path, caplog, text):
    (path := tmp_path / "p.jsonl").write_text(json.dumps({"problem": text, "gold": "1"}))
    assert read_problems(path)[0]["problem"] == text and not caplog.text


@pytest.mark.parametrize(
    ("cell", "signature"), [(r'"\frac12"', "problem -> output"), (r'[{"x": "\frac12"}]', "problem -> output: list")]
)
def test_single_backslashes_in_any_field(tmp_path, cell, signature):
    (path := tmp_path / "p.jsonl").write_text(f'{{"problem": "p", "output": {cell}}}')
    with pytest.raises(InputError, match=r"row 1.*'output'.*must be doubled"):
        read_problems(path, signature=signature)


def test_single_backslashes_in_a_folder(tmp_path):
    (tmp_path / "test.jsonl").write_text('{"problem": "p", "gold": "1"}\n' + r'{"problem": "q", "gold": "\frac{1}{2}"}')
    with pytest.raises(InputError, match=rf"{tmp_path.name}: row 2.*must be doubled"):
        read_problems(tmp_path)


def with_gold(folder, problem, gold):
    (path := folder / "p.csv").write_text(f'problem,gold\nOne?,1\n"{problem}","{gold}"\n')
    return path


@pytest.mark.parametrize(
    ("problem", "gold"),
    [
        ("Today Ann ate half a pie. What fraction is left?", "1/2/2026"),
        ("In April Tom sold half. What fraction is left?", "01. Feb"),
        ("Ann ate half on her birthday. What is left?", "1/2/2026"),
        ("Ann ate half on her birthday. Find what is left.", "1/2/2026"),
        ("On what date is it due?", "46085"),
        ("What fraction is left?", "46024"),
        ("What is the distance?", "1.09951E+12"),
        ("What fraction of the dates are ripe?", "1/2/2026"),
        ("When is 2x = 1?", "1/2/2026"),
        ("Ann walks for 3 hours and Tom for 4. What is the ratio of their times?", "3:04"),
        *(("What is 2^40?", gold) for gold in ("1.10E+12", "1.099512E+12", "1E+12", "1,1E+12")),
        *(("Simplify 6:8.", gold) for gold in ("3:04:00", "03:04:00 AM")),
        *(("Halve 1.", gold) for gold in ("1/2/2026 12:00:00 AM", "2026-01-02T00:00:00.000", "2026年1月2日")),
        *(("Halve 1.", gold) for gold in ("02-janv", "11-déc.", "01.фев", "11.дек", "01.lut", "1월 2일")),
        *(("Halve 1.", gold) for gold in ("########", "Err:509", "#NUM!", "#WERT!")),
    ],
)
def test_a_mangled_gold_answer_is_refused_unless_it_is_trusted(tmp_path, problem, gold):
    with pytest.raises(InputError, match=re.escape(f"row 3 ({gold})")):
        read_problems(with_gold(tmp_path, problem, gold))
    assert read_problems(tmp_path / "p.csv", trust_gold=True)[1]["gold"] == gold


@pytest.mark.parametrize(
    ("problem", "gold"),
    [
        ("In what month and day is Christmas?", "Dec 25"),
        ("When did the war end?", "9/2/1945"),
        ("Half of them left in May. What is 30 days after March 3?", "Apr 2"),
        ("Which version follows 3.10.11?", "3.10.12"),
        ("At what time does it arrive?", "3:04:00"),
        ("Add 1:30:00 and 1:34:00.", "3:04:00"),
        ("What is the ratio?", "10:15:21"),
        ("Write 2^40 in scientific notation.", "1.09951E+12"),
        ("What is the frequency of green light?", "5.6E+14"),
        ("What is Avogadro's number?", "6.022E+23"),
        ("How many days have passed since that date?", "46085"),
        ("Name the shape.", "12-gon"),
    ],
)
def test_an_honest_gold_answer_is_not(tmp_path, problem, gold):
    assert read_problems(with_gold(tmp_path, problem, gold))[1]["gold"] == gold


def test_an_output_that_is_named_as_a_date_may_hold_dates(tmp_path):
    (path := tmp_path / "p.csv").write_text("text,due_date,share\nPay by New Year.,1/1/2027,1/2/2026\n")
    assert read_problems(path, signature="text -> due_date")[0]["due_date"] == "1/1/2027"
    with pytest.raises(InputError, match="made a date"):
        read_problems(path, signature="text -> share")


@pytest.mark.parametrize(
    ("kind", "question", "gold"),
    [("float", "What is 2^40?", "1.09951E+12"), ("int", "What fraction?", "46024"), ("str", "Halve 1.", "1/2/2026")],
)
def test_neither_a_type_nor_a_stray_word_of_the_instructions_excuses_it(tmp_path, kind, question, gold):
    signature = dspy.Signature(f"problem -> gold: {kind}", "Round when due, any day.")
    with pytest.raises(InputError, match=re.escape(f"row 3 ({gold})")):
        read_problems(with_gold(tmp_path, question, gold), signature=signature)


def test_a_date_that_pandas_read_from_a_spreadsheet_is_no_gold_answer():
    with pytest.raises(InputError, match="what a spreadsheet makes of 1/2"):
        gather([{"problem": "Halve 1.", "gold": datetime(2026, 1, 2)}])


@pytest.mark.parametrize("signature", [None, "problem -> gold"])
def test_mangled_gold_answers_are_named_and_honest_ones_are_not(tmp_path, signature):
    mangled = ["01. Feb", "1/2/2026", "2026-01-02 00:00:00", "Feb-01", "03.04.2026", "1.09951E+12"]
    honest = [("On what date is it due?", "1/2/2026"), ("Mass?", "4.5e33"), ("Mass?", "4.50E+33"), ("Half?", "1/2")]
    rows = [("Simplify it.", gold) for gold in mangled] + honest + [("How many?", "3 marbles"), ("Version?", "1.2.3")]
    (path := tmp_path / "p.csv").write_text("problem,gold\n" + "".join(f"{problem},{gold}\n" for problem, gold in rows))
    with pytest.raises(InputError) as refusal:
        read_problems(path, signature=signature)
    assert all(f"row {number} ({gold})" in str(refusal.value) for number, gold in enumerate(mangled, 2))
    assert str(refusal.value).count("row ") == len(mangled)


@pytest.mark.shared
def test_published_problems_raise_no_alarm(shared, tmp_path):
    for path in [*(shared / "benchmarks").glob("m*.jsonl"), shared / "benchmarks" / "gsm8k.jsonl"]:
        rows = [{"problem": each["problem"], "gold": each["gold"]} for each in read_problems(path)]
        (own := tmp_path / "own.json").write_text(json.dumps(rows))
        assert len(read_problems(own)) == len(rows)


def test_a_copy_of_livecodebench_with_its_script(tmp_path):
    (tmp_path / "code_generation_lite.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    for name in ("test", "test2", "test10"):
        row = {"question_id": name, "question_content": "Print 1.", "public_test_cases": [{"input": "", "output": "1"}]}
        (tmp_path / f"{name}.jsonl").write_text(json.dumps(row))
    assert [problem["id"] for problem in read_problems(f"livecodebench={tmp_path}")] == ["test", "test2", "test10"]
    assert not (tmp_path / "ran").exists()


def with_script(folder, *files):
    """A dataset's folder, in which each file holds one problem: its own name."""
    (folder / f"{folder.name}.py").write_text("raise SystemExit(9)")
    for name in files:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(json.dumps({"problem": name, "gold": "1"}))
    return folder


@pytest.mark.parametrize(
    ("read", "others", "options"),
    [
        (["data/test.jsonl", "data/test2.jsonl", "data/test10.jsonl"], ["data/train.jsonl", ".cache/test.jsonl"], {}),
        (["data/train.jsonl"], ["data/test.jsonl"], {"split": "train"}),
        (["test/a.jsonl", "test/b.jsonl"], ["train/a.jsonl"], {}),
        (["data/algebra/test.jsonl"], ["data/geometry/test.jsonl"], {"config": "algebra"}),
        (["data/all.jsonl"], ["dataset_infos.json", "requirements.txt"], {}),
    ],
)
def test_data_files_beneath_a_script(tmp_path, read, others, options):
    assert [each["problem"] for each in read_problems(with_script(tmp_path, *read, *others), **options)] == read


@pytest.mark.parametrize("files", [["a/test.jsonl", "b/test.jsonl"], ["data/dev.jsonl", "data/train.jsonl"], []])
def test_a_script_without_one_set_of_files_is_refused_with_those_it_has(tmp_path, files):
    with pytest.raises(InputError, match=f"never runs.*{', '.join(files) or 'no data files'}"):
        read_problems(with_script(tmp_path, *files))
