import json
import random
import re
import shutil

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from typer.testing import CliRunner

from rrs_program.cli import app
from rrs_program.errors import InputError
from rrs_program.evaluation.study import scales, study_records
from rrs_program.evaluation.study.agreement import kappa, mean_score
from rrs_program.evaluation.study.figures import study_tables
from rrs_program.evaluation.study.ratings import import_sheets
from rrs_program.evaluation.study.sheets import cells, export_sheets
from tests.evaluation.study.runs import Builder, four_problems, lines, read_csv, table, write_csv

COHERENCE, COMPLETENESS, CORRECT = "coherence (1-5)", "completeness (1-5)", "answer_correct (yes/no)"
quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@pytest.fixture
def run(tmp_path):
    return four_problems(tmp_path / "run").write()


@pytest.fixture
def blank(run):
    return read_csv(export_sheets(run).sheets["reasoning"][0])


def filled(rows, marks="123453", name="a"):
    return [
        row | {COHERENCE: mark, COMPLETENESS: "2", CORRECT: "no", "rater": "" if place else name}
        for place, (row, mark) in enumerate(zip(rows, marks, strict=True))
    ]


def stored(run):
    found = study_records.ratings(run)
    return {name: {line.item: line.values for line in said.values() if line.values} for name, said in found.items()}


def test_the_sheets_hold_the_problems_with_a_wrong_method_and_hide_the_methods(run):
    made = export_sheets(run)
    reasoning, critiques = (read_csv(made.sheets[question][0]) for question in ("reasoning", "critique"))
    assert sorted(row["problem"] for row in reasoning) == sorted([f"What is {n} + {7 - n}?" for n in range(3)] * 2)
    assert len(critiques) == 2 and not {row["item"] for row in reasoning} & {row["item"] for row in critiques}
    for name in ("reasoning.csv", "reasoning.html"):
        text = (run.folder / "sheets-1" / name).read_text(encoding="utf-8")
        assert not re.search("rrs|base|critique|revis|Check the work|im_start", text, re.I)
    key = {entry["item"]: entry["results"] for entry in lines(made.key)}
    for row in reasoning:
        assert [result[3] for result in key[row["item"]]] == ["rrs" if "needs a look" in row["reasoning"] else "base"]
    assert made.key.parent != made.sheets["reasoning"][0].parent


def test_the_sample_is_seeded_shuffled_and_fifty_by_default(tmp_path):
    builder = Builder(tmp_path)
    for number in range(60):
        builder.pair(number, "6", "7")
    run = builder.write()

    def problems(**options):
        return [row["problem"] for row in read_csv(export_sheets(run, **options).sheets["reasoning"][0])]

    first = problems()
    assert len(first) == 100 and len(set(first)) == 50
    assert sum(first[n] == first[n + 1] for n in range(99)) < 10
    assert problems() == first and set(problems(seed=1)) != set(first)
    assert set(problems(problems=10)) < set(first)
    assert len(problems(methods=["base"])) == 50
    with pytest.raises(InputError, match="no method was wrong"):
        problems(methods=["rrs"])
    with pytest.raises(InputError, match="choose from base, rrs"):
        problems(methods=["rss"])


def test_an_export_overwrites_nothing_and_older_sheets_still_import(run, blank, tmp_path):
    sheet = write_csv(run.folder / "sheets-1" / "reasoning.csv", filled(blank))
    before = sheet.read_bytes()
    with pytest.raises(InputError, match="may hold someone's ratings"):
        export_sheets(run, sheet.parent)
    assert export_sheets(run, seed=5).sheets["reasoning"][0].parent.name == "sheets-2"
    assert sheet.read_bytes() == before and import_sheets(run, [sheet]).changes["new"] == 6


def test_text_stays_text_and_whole_in_the_sheet_and_the_page(tmp_path):
    draft = "=1+1\n@SUM(A1);-2\x00\x1b[2J<script>alert(1)</script>\n" + '𝑥 "long", line\n' * 5000 + "the end"
    run = Builder(tmp_path).pair(0, "-3", "1/2", draft=draft, problem="+cmd|' /C calc'!A0").write()
    path = export_sheets(run).sheets["reasoning"][0]
    rows = read_csv(path)
    assert path.read_bytes().startswith(b"\xef\xbb\xbf")
    assert {row["final_answer"] for row in rows} == {"Answer: -3", "Answer: 1/2"}
    assert not re.search(r'[\n\t;,]"*[=+@-]|[\x00\x1b]', path.read_text(encoding="utf-8"))
    assert max(len(cell.encode("utf-16-le")) // 2 for row in rows for cell in row.values()) <= 32767
    whole = "".join(cell for name, cell in rows[0].items() if name.startswith("reasoning"))
    assert whole.startswith("'=1+1") and whole.count('𝑥 "long", line') == 5000 and "the end" in whole
    page = path.with_suffix(".html").read_text(encoding="utf-8")
    assert "<script>" not in page and "&lt;script&gt;" in page
    assert import_sheets(run, [write_csv(path, filled(rows, "45"))]).changes["new"] == 2


@quick
@given(st.text('=+-@\n\t;," a1😀', min_size=1, max_size=30), st.sampled_from([1, 2, 1500, 20000]))
def test_cells_lose_nothing_and_start_no_formula(piece, times):
    text = (piece * times)[:40000]
    parts = cells(text)
    assert "".join(parts).replace("\u200b", "").replace("'", "") == text
    assert all(part[0] in "a'" and len(part.encode("utf-16-le")) // 2 <= 32767 for part in parts)


@pytest.mark.parametrize("cell", ["4", " 4 ", "4.0", "4,0", "4.00", "4E+00", "'4", "４", "4/5", "**4**", "4."])
def test_spellings_of_a_score(cell):
    assert scales.score(cell) == 4


@pytest.mark.parametrize(
    "cell", ["0", "6", "-4", "4.5", "4,5", "45", "4/10", "3 or 4", "4%", "4,000", "05-Apr", "TRUE"]
)
def test_what_is_no_score(cell):
    with pytest.raises(ValueError, match="1 to 5"):
        scales.score(cell)


@quick
@given(st.text("0123456789.,-+ ", max_size=5))
def test_a_score_is_the_number_that_was_written(cell):
    try:
        mark = scales.score(cell)
    except ValueError:
        assert cell.strip() not in set("12345")
    else:
        assert mark == float(cell.strip().removesuffix(".").replace(",", ".")) and 1 <= mark <= 5


def test_spellings_of_yes_and_no():
    assert all(map(scales.yes_or_no, ["Yes", "ja", "TRUE", "WAHR", "1", "1,0", "y", "Sí", "correct", "Yes."]))
    assert not any(map(scales.yes_or_no, ["No", "nein", "FALSE", "FAUX", "0", "0.0", "n", "incorrect"]))
    for cell in ("x", "maybe", "2", "yes/no", "not correct", "0.5"):
        with pytest.raises(ValueError, match="yes or no"):
            scales.yes_or_no(cell)


@pytest.mark.parametrize(
    "saved", [{"delimiter": ";", "encoding": "cp1252"}, {"delimiter": "\t", "encoding": "utf-16"}, {}], ids=str
)
def test_a_sheet_as_spreadsheets_save_it(run, blank, tmp_path, saved):
    rows = filled(blank, ["1,0", "2.0", " 3", "4", "n/a", ""], name="Prüfer 1")
    names = {"item": "Item", COHERENCE: "Coherence", COMPLETENESS: "COMPLETENESS [1-5]", CORRECT: "Answer correct"}
    kept = [{names.get(name, name): row[name] for name in ["rater", *names]} for row in reversed(rows)]
    import_sheets(run, [write_csv(tmp_path / "back.csv", kept, **saved)])
    rest = {"completeness": 2, "answer_correct": False}
    expected = {row["item"]: rest | ({"coherence": n} if n < 5 else {}) for n, row in enumerate(blank, 1)}
    assert stored(run) == {"Prüfer 1": expected}


def test_every_bad_cell_is_named_and_nothing_is_imported(run, blank, tmp_path):
    rows = filled(blank, ["1", "7", "3", "4.5", "5", "3"], name="b")
    rows[4][CORRECT], rows[5]["item"] = "maybe", "zzz"
    sheets = [write_csv(tmp_path / "good.csv", filled(blank)), write_csv(tmp_path / "bad.csv", rows)]
    with pytest.raises(InputError) as refusal:
        import_sheets(run, sheets)
    places = re.findall(r"row (\d), column '(\w+)'", str(refusal.value))
    assert places == [("3", "coherence"), ("5", "coherence"), ("6", "answer_correct"), ("7", "item")]
    assert "bad.csv" in str(refusal.value) and stored(run) == {}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda rows: [row | {COHERENCE: "", COMPLETENESS: "", CORRECT: ""} for row in rows], "holds no ratings"),
        (lambda rows: [{k: v for k, v in row.items() if k != COMPLETENESS} for row in rows], "no column 'completeness"),
        (lambda rows: [{k: v for k, v in row.items() if k != "item"} for row in rows], "no column 'item'"),
        (lambda rows: [row | {"coherence (b)": "1"} for row in rows], "two columns named 'coherence'"),
        (lambda rows: [*rows, rows[0] | {COHERENCE: "5"}], "row 8, column 'item': repeats row 2"),
        (lambda rows: [*rows, rows[0] | {"rater": "b"}], "row 3, column 'rater'"),
    ],
)
def test_doubtful_sheets_are_refused(run, blank, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        import_sheets(run, [write_csv(tmp_path / "a.csv", change(filled(blank)))])


def test_importing_again_replaces_and_keeps_the_earlier_lines(run, blank, tmp_path):
    import_sheets(run, [write_csv(tmp_path / "a.csv", filled(blank))])
    rows = filled(blank, "523453", name="A")
    rows[1] = blank[1]
    changes = import_sheets(run, [write_csv(tmp_path / "a (1).csv", rows)]).changes
    assert changes == {"replaced": 1, "withdrawn": 1, "unchanged": 4}
    assert [marks["coherence"] for marks in stored(run)["a"].values()] == [5, 3, 4, 5, 3] and len(stored(run)) == 1
    assert len(lines(run.folder / "ratings.jsonl")) == 8


def test_two_unnamed_raters_with_one_file_name_are_not_merged(run, blank, tmp_path):
    one = write_csv(tmp_path / "reasoning.csv", filled(blank, name=""))
    other = write_csv(run.folder / "reasoning.csv", filled(blank, "555555", name=""))
    with pytest.raises(InputError, match="both give"):
        import_sheets(run, [one, other])
    import_sheets(run, [one])
    with pytest.raises(InputError, match="give --rater"):
        import_sheets(run, [other])
    import_sheets(run, [other], rater="b")
    assert list(stored(run)) == ["reasoning", "b"]


def test_ratings_reach_their_methods_and_agreement_is_weighted(run, blank, tmp_path):
    blank.sort(key=lambda row: ("needs a look" in row["reasoning"], row["problem"]))
    critiques = [
        row | {"found_error (yes/no)": "ja" if "0 + 7" in row["problem"] else "nein", "rater": "a"}
        for row in read_csv(run.folder / "sheets-1" / "critiques.csv")
    ]
    sheets = {"a": filled(blank, "112455"), "b": filled(blank, "122445", name="b"), "c": critiques}
    import_sheets(run, [write_csv(tmp_path / f"{name}.csv", rows) for name, rows in sheets.items()])
    base, rrs = table(study_tables(run), "People's ratings")
    assert (base["Coherence"][:6], rrs["Coherence"][:6]) == ("1.50 [", "4.50 [")
    (found,) = table(study_tables(run), "Error Identification Rate")
    assert (found["Method"], found["Found the error"]) == ("rrs", "50.0% [9.5%, 90.5%]")
    agreement = {(row["Rater"], row["With"], row["Question"]): row for row in table(study_tables(run), "Agreement")}
    # The mean squared difference is 2/6; by chance it would be the sum of the variances, 3 + 2.
    assert agreement["a", "b", "Coherence"]["Kappa"] == f"{1 - (2 / 6) / 5:.2f}"
    assert agreement["a", "b", "Coherence"]["Texts"] == "6"
    assert agreement["a", "b", "Completeness"]["Kappa"] == "undefined: no variation"
    assert agreement["a", "the automatic grader", "Final answer correct"]["Same mark"] == "67%"


def test_kappa_keeps_the_distance_to_marks_that_nobody_gave():
    # The mean squared difference is 9/3; by chance it would be 67/9.
    assert kappa([(1, 1), (2, 5), (5, 5)], ordinal=True) == f"{1 - 3 / (67 / 9):.2f}"


@pytest.mark.parametrize(("labels", "weights"), [([1, 2, 3, 4, 5], "quadratic"), ([0, 1], None)])
def test_kappa_agrees_with_scikit_learn(labels, weights):
    metrics, dice = pytest.importorskip("sklearn.metrics"), random.Random(0)
    for _ in range(200):
        first = labels[:2] + dice.choices(labels, k=dice.randrange(30))
        second = [dice.choice([mark, dice.choice(labels)]) for mark in first]
        theirs = metrics.cohen_kappa_score(first, second, labels=labels, weights=weights)
        ours = kappa(list(zip(first, second, strict=True)), ordinal=bool(weights))
        assert float(ours) == pytest.approx(theirs, abs=0.00501)


@pytest.mark.parametrize("weights", [(1, 1, 1, 1, 1), (0, 1, 3, 10, 6), (1, 0, 0, 1, 18)])
def test_the_interval_of_a_mean_mark_covers_the_true_mean(weights):
    dice, true = random.Random(0), sum(mark * weight for mark, weight in enumerate(weights, 1)) / sum(weights)
    covered = 0
    for _ in range(500):
        marks = list(enumerate(dice.choices(range(1, 6), weights, k=30)))
        _, low, high = map(float, re.findall(r"[\d.]+", mean_score(marks)))
        covered += low <= true <= high
    assert covered >= 465
    assert mean_score(marks * 3) == mean_score(marks)


def test_a_replaced_result_and_a_later_method_inherit_no_rating(run, blank, tmp_path):
    import_sheets(run, [write_csv(tmp_path / "a.csv", filled(blank))])
    builder = four_problems(run.folder).pair(1, "5", "5", draft="Other work \\boxed{5}")
    run = builder.add(0, "later", [("initial", "P", "Adding 0 gives \\boxed{6}")], "6").write()
    tables = study_tables(run)
    assert [(row["Method"], row["Problems"]) for row in table(tables, "People")] == [("base", "2"), ("rrs", "2")]
    assert "replaced: 2 of the rated rows" in tables[0].note


def test_a_sheet_of_another_run_is_refused(blank, tmp_path):
    other = Builder(tmp_path / "other").pair(9, "1", "2").write()
    sheet = write_csv(tmp_path / "a.csv", filled(blank))
    with pytest.raises(InputError, match="exported from"):
        import_sheets(other, [sheet])
    export_sheets(other)
    with pytest.raises(InputError, match="not an item of this run"):
        import_sheets(other, [sheet])


def test_the_commands(run, tmp_path):
    def rrs(*words):
        result = CliRunner().invoke(app, ["ratings", *map(str, words)], catch_exceptions=False)
        assert result.exit_code == 0
        return result.stdout

    assert study_tables(run) == []
    made = json.loads(rrs("export", run.folder, "--out", tmp_path / "out", "--limit", 2, "--json"))
    assert (made["problems"], made["eligible"], made["sheets"]["reasoning"]["rows"]) == (2, 3, 4)
    rows = filled(read_csv(tmp_path / "out" / "reasoning.csv"), "1234", name="[red]\x1b[2J")
    shutil.rmtree(tmp_path / "out")
    printed = rrs("import", run.folder, write_csv(tmp_path / "a.csv", rows))
    assert "4 of 4 rows rated by [red]\\x1b[2J" in printed and "\x1b[2J" not in printed
    assert json.loads(rrs("import", run.folder, tmp_path / "a.csv", "--json"))["unchanged"] == 4
