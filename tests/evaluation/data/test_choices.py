"""Tables whose problem lies in several columns."""

import json

import pytest

from rrs_program import load_problems
from rrs_program.errors import InputError
from rrs_program.evaluation.grading import grade

ASKED = "Which is red?\nOptions:\n(A) sky\n(B) rose\n(C) leaf\nAnswer with the option's letter."
TEXTS = ["sky", "rose", "leaf"]


def load(folder, content, **options):
    path = folder / ("p.csv" if isinstance(content, str) else "p.json")
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return load_problems(path, **options)


@pytest.mark.parametrize("head", ["A,B,C", "Option A,Option B,Option C", "choice1,choice2,choice3", "(a),(b),(c)"])
@pytest.mark.parametrize("gold", ["B", "(b)", "Option B", "Rose"])
def test_a_column_for_each_option(tmp_path, caplog, head, gold):
    (problem,) = load(tmp_path, f"Question,{head},Answer\nWhich is red?,sky,rose,leaf,{gold}\n")
    assert (problem.problem, problem.gold) == (ASKED, "B") and not caplog.text


@pytest.mark.parametrize(
    "choices",
    [
        TEXTS,
        str(TEXTS),
        "['sky' 'rose'\n \"leaf\"]",
        "sky | rose | leaf",
        "sky\nrose\nleaf",
        ["A)sky", "B) rose", "(C) leaf"],
        dict(zip("ABC", TEXTS, strict=True)),
        {"text": TEXTS, "label": ["A", "B", "C"]},
        [{"label": label, "text": text} for label, text in zip("ABC", TEXTS, strict=True)],
    ],
)
def test_one_column_that_lists_the_options(tmp_path, choices):
    (problem,) = load(tmp_path, [{"question": "Which is red?", "choices": choices, "answerKey": "B"}])
    assert (problem.problem, problem.gold) == (ASKED, "B")


def test_options_in_one_text_are_shown_as_they_are(tmp_path):
    (problem,) = load(tmp_path, "question,options,answer\nWhich?,A) sky B) rose,B\n")
    assert problem.problem == "Which?\nOptions:\nA) sky B) rose"


@pytest.mark.parametrize(("golds", "first"), [((1, 0), "B"), ((1, 3), "A")])
def test_the_whole_column_shows_where_counting_starts_whatever_the_limit(tmp_path, golds, first):
    rows = [{"question": "Which?", "choices": TEXTS, "answer": gold} for gold in golds]
    assert load(tmp_path, rows, limit=1)[0].gold == first


@pytest.mark.parametrize(
    ("golds", "message"),
    [((1, 2), r"row 1.*may name option B \(counted from 0\) or A \(counted from 1\)"), ("AE", "row 2.*'E' names none")],
)
def test_a_gold_answer_that_names_no_one_option_is_refused(tmp_path, golds, message):
    with pytest.raises(InputError, match=message):
        load(tmp_path, [{"question": "Which?", "choices": TEXTS, "answer": gold} for gold in golds])


def test_an_option_is_right_by_its_letter_or_its_text(tmp_path):
    (problem,) = load(tmp_path, "question,A,B,C,answer\nHalve 1.,2,1/2,1,B\n")
    right, wrong = ["B", "(b)", r"\text{B}", "B) 0.5", r"\frac{1}{2}"], ["A", "2", "A) 1/2", "B) 2", "B, C"]
    assert [answer for answer in right + wrong if grade(problem, answer).correct] == right


def test_columns_that_only_look_like_options_are_named(tmp_path, caplog):
    (problem,) = load(tmp_path, "question,a,b,c,answer\nSolve it.,1,-9,20,5\n")
    assert (problem.problem, problem.gold) == ("Solve it.", "5") and "will not see 'a', 'b', 'c'" in caplog.text


def test_an_instruction_or_a_passage_goes_before_the_input(tmp_path, caplog):
    rows = "instruction,context,input,output\nAdd.,,2 and 3,5\nHalve 8.,,,4\nRead.,Ann has 2.,How many?,2\n"
    problems = [problem.problem for problem in load(tmp_path, rows)]
    assert problems == ["Add.\n\n2 and 3", "Halve 8.", "Read.\n\nAnn has 2.\n\nHow many?"] and not caplog.text


def test_with_a_signature_such_columns_are_named(tmp_path, caplog):
    load(tmp_path, "instruction,question,A,B,email,answer\nChoose.,Which?,1,2,x,A\n", signature="question -> answer")
    assert "will not see 'instruction', 'a', 'b';" in caplog.text


@pytest.mark.parametrize(
    ("options", "gold", "right", "wrong"),
    [
        ("AA,Aa,aa", "aa", ["C", "aa"], ["A", "AA", "Aa", "aA"]),
        ("CO,Co,Ca", "Co", ["B", "Co"], ["CO", "co"]),
        ("0.5,50%,2", "A", ["0.5", "A) 0.5"], [r"50\%", "50%"]),
        ("a tall tree,a red rose,sky", "B", ["[B]", "(B) rose", r"\mathbf{(B)}"], ["(B) sky", "(B) or (C)", "[A]"]),
        ("E. coli,B. cereus,yeast", "A", ["E. coli", "e. coli", "(A) E. coli"], ["B. cereus"]),
        ("B. cereus,E. coli,yeast", "A", ["B. cereus"], ["B"]),
    ],
)
def test_options_that_are_easily_confused(tmp_path, options, gold, right, wrong):
    (problem,) = load(tmp_path, f"question,A,B,C,answer\nWhich?,{options},{gold}\n")
    assert [answer for answer in right + wrong if grade(problem, answer).correct] == right


@pytest.mark.parametrize("options", ["(A) 2 (B) 3", "(A) 2 (B) 3\n(C) 4 (D) 5"])
def test_options_that_share_a_line(tmp_path, options):
    (problem,) = load(tmp_path, [{"question": f"Which is even?\n{options}", "answer": "A"}])
    assert [grade(problem, answer).correct for answer in ("A", "(A) 2", "(B) 3")] == [True, True, False]


def test_options_without_letters_cannot_be_answered_by_one(tmp_path):
    with pytest.raises(InputError, match="'sky, rose' have none"):
        load(tmp_path, [{"question": "Which?", "options": "sky, rose", "answer": "B"}])


@pytest.mark.parametrize(
    ("table", "unseen"),
    [
        ("question,a,b,answer\nGcd?,2,4,2\nGcd?,3,9,3\nGcd?,8,12,4\n", "'a', 'b'"),
        ("question,answer,answer1,answer2\nGcd?,2,2,two\n", "'answer1', 'answer2'"),
        ("question,source,answer\nGcd?,The two numbers in this text are 2 and 4.,2\n", "'source'"),
    ],
)
def test_operands_and_further_answers_are_no_options(tmp_path, caplog, table, unseen):
    first = load(tmp_path, table)[0]
    assert (first.problem, first.gold) == ("Gcd?", "2") and f"will not see {unseen}" in caplog.text


@pytest.mark.parametrize("options", ["1/2/2026,2,0.3", "02-Jan,03-Jan,04-Jan"])
def test_options_that_a_spreadsheet_turned_into_dates_are_refused(tmp_path, options):
    with pytest.raises(InputError, match="a date of an option in row 2"):
        load(tmp_path, f"question,A,B,C,answer\nHalve 1.,{options},A\n")
    assert load(tmp_path, "question,A,B,answer\nThe war ended on,8 May 1945,1 May 1944,A\n")[0].gold == "A"


def test_a_separator_inside_brackets_splits_no_option(tmp_path):
    (problem,) = load(tmp_path, [{"question": "Which?", "options": "P(A|B); P(B|A)", "answer": "B"}])
    assert "\n(A) P(A|B)\n(B) P(B|A)\n" in problem.problem
