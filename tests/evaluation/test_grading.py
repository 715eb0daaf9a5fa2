import enum
import json
import re
from collections import Counter
from fractions import Fraction
from pathlib import Path

import dspy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rrs_program import load_problems, metric
from rrs_program.answers.extract import extract_answer
from rrs_program.answers.programs.testing import Test
from rrs_program.errors import InputError
from rrs_program.evaluation.grading import grade
from rrs_program.tasks.task import Grade

# Model-labelled: one small case for each kind of fault that public harnesses have.
CASES = [json.loads(line) for line in Path(__file__).with_name("grading_cases.jsonl").read_text().splitlines()]
DOUBLING = dspy.Example(id="d", kind="code", gold=None, public_tests=[Test("21", "42")])
Direction = enum.Enum("Direction", {"E": "east"})


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_grading_cases(case):
    assert grade(case, extract_answer(case["output"])).correct is case["expected"]


def test_verdicts():
    assert [grade({"gold": "5"}, answer) for answer in ("5", "6", None, " ")] == [
        Grade(True, "correct"),
        Grade(False, "wrong_answer"),
        Grade(False, "no_answer"),
        Grade(False, "no_answer"),
    ]


def test_each_benchmark_has_its_own_rule_until_one_is_given():
    minerva, olympiad = {"benchmark": "Minerva", "gold": "4.2"}, {"benchmark": "olympiadbench", "gold": "4.2"}
    assert grade(minerva, "4.21").correct
    assert not grade(minerva, "4.21", tolerance=0).correct
    assert not grade(olympiad, "4.21").correct
    assert grade(olympiad, "4.21", tolerance=0.01).correct
    assert grade({**olympiad, "error": "1e-1"}, "4.3").correct
    assert not grade({**olympiad, "error": "1e-1"}, "4.31").correct
    assert not grade({**olympiad, "error": "1e-1,"}, "4.3").correct


@pytest.mark.parametrize(("example", "message"), [({"problem": "?"}, "no gold"), ({"gold": "1", "error": "x"}, "'x'")])
def test_a_broken_problem_is_an_error_not_a_wrong_answer(example, message):
    with pytest.raises(InputError, match=message):
        grade(example, "1")


@pytest.mark.parametrize(
    ("answer", "gold", "expected"),
    [
        (0, "0", True),
        (1e-7, "10^{-7}", True),
        (0.1 + 0.2, "0.3", True),
        (Fraction(1, 3), r"\frac13", True),
        (True, "true", True),
        (Direction.E, r"\text{east}", True),
        ([3, 1], "1,3", True),
        ((3, 1), "(1,3)", False),
        ("x = 5", "5", True),
        ("18 red apples", "18", True),
        ("New York", "new york", True),
        ("The answer is Paris.", "Paris", True),
        (r"<think>\boxed{3}</think>\boxed{4}", "4", True),
        ("<think>17", "17", False),
        ("Next I try n = 17", "17", False),
        (None, "None", False),
    ],
)
def test_the_metric_reads_bare_typed_and_whole_replies(answer, gold, expected):
    assert metric(dspy.Example(gold=gold), dspy.Prediction(answer=answer)) is expected


@pytest.mark.parametrize("form", ["{}", "Here:\n```python\n{}\n```", "<think>hm</think>{}"])
def test_the_metric_runs_code(form):
    assert metric(DOUBLING, dspy.Prediction(answer=form.format("print(int(input()) * 2)")))
    assert not metric(DOUBLING, dspy.Prediction(answer=form.format("print(41)")))


def test_dspy_evaluate_from_threads():
    examples = [dspy.Example(problem=n, answer=rf"{n}\sqrt2").with_inputs("problem") for n in range(1, 9)]
    evaluate = dspy.Evaluate(devset=examples, metric=metric, num_threads=4)
    result = evaluate(lambda problem: dspy.Prediction(answer=rf"\sqrt{{{2 * problem**2 + problem % 2}}}"))
    assert result.score == 50


def changed(gold):
    """The gold answer with another value in it: its first number altered, or else a factor before its last term."""
    if digits := re.search(r"\d+", gold):
        return f"{gold[: digits.start()]}{int(digits[0]) * 2 + 3}{gold[digits.end() :]}"
    head, equals, tail = gold.rpartition("=")
    return f"{head}{equals} 3 {tail}"


@pytest.mark.shared
@pytest.mark.parametrize("name", ["aime24", "amc23", "minerva_math", "math500", "olympiadbench", "gsm8k"])
def test_every_gold_answer_is_right_and_a_changed_one_wrong(shared, name):
    faults = []
    for problem in load_problems(f"{name}={shared}/benchmarks/{name}.jsonl"):
        for answer, expected in ((problem.gold, True), (changed(problem.gold), False)):
            if grade(problem, extract_answer(rf"So it is \boxed{{{answer}}}.")).correct is not expected:
                faults.append((problem.gold, answer))
    assert faults == []


@pytest.mark.shared
def test_recorded_outputs_keep_their_agreement(shared):
    counts = Counter()
    for name in ("skythought", "topology", "tegra"):
        with (shared / "traces" / f"{name}.jsonl").open() as lines:
            for row in map(json.loads, lines):
                counts[grade(row, extract_answer(row["output"])).correct, row["label"]] += 1
    # The labels are noisy, and docs/grading.md explains what remains. A move either way is something to read.
    assert counts.total() == 1717
    assert counts[False, True] <= 35
    assert 85 <= counts[True, False] <= 110


VALUES = [
    ("42", "42", "4"),
    ("2*sqrt(3)", "2\\sqrt{3}", "2"),
    ("6.2 × 10⁻⁷", "6.2e-7", "62"),
    ("−3/4", "-0.75", "0.75"),
    ("–5", "-5", "5"),
    ("2**n", "2^n", "2"),
    ("3θ + 2xy", "3\\theta+2xy", "3"),
]
LEADS = [
    "The answer is ",
    "**Answer:** ",
    "### ✅ Final Answer\n\n",
    "Final answer:\n\n---\n\n> ",
    "__Final answer__:\u00a0",
]
WRAPS = ["{}", "**{}**", "`{}`", "${}$", "\\({}\\)", "$\\boxed{{{}}}$", "\u200b{}"]
ENDS = ["", ".", ". 🎉", ".\n\nI hope that helps!", ".\n\n---\nLet me know if you have questions."]
ENDS += [". Does that make sense?", ".\n\nIf you'd like, I can go over step 2. Hope this helps 😊"]
WORK = [
    "",
    "First I tried 17, which fails.\n\n",
    "<think>Perhaps \\boxed{9}.</think>\n",
    "## Steps\n1. Add 3.\n2. Halve.\n\n",
]


@settings(derandomize=True, max_examples=400, deadline=None, database=None)
@given(*map(st.sampled_from, (VALUES, WORK, LEADS, WRAPS, ENDS)))
def test_dressing_makes_no_right_answer_wrong_and_no_wrong_one_right(value, work, lead, wrap, end):
    written, gold, other = value
    answer = extract_answer(work + lead + wrap.format(written) + end)
    assert grade({"gold": gold}, answer).correct and not grade({"gold": other}, answer).correct
