"""The built-in tasks' metrics and verifiers."""

import json
from itertools import islice

import dspy
import pytest

from rrs_program.evaluation.data.benchmarks import BBH
from rrs_program.evaluation.data.examples import gather
from rrs_program.tasks import Grading
from rrs_program.tasks.builtin import (
    bbh,
    cruxeval_input,
    cruxeval_output,
    dyck_languages,
    game24,
    humaneval,
    word_sorting,
)

CHOICE = "Which is ripe?\nOptions:\n(A) The pear\n(B) The plum"


@pytest.mark.parametrize(
    ("question", "gold", "right", "wrong"),
    [
        (CHOICE, "(B)", ["B", "(b)", r"\text{(B) The plum}", "the plum."], ["A", "(A) The plum", "A, B", ""]),
        ("Sum?", "-1200", ["-1200", "-1,200", "$-1200$"], ["1200", "-1200.5"]),
        ("Valid?", "Yes", ["yes", r"\textbf{Yes}"], ["no", "yes and no"]),
        ("Does Ka tell the truth?", "No", ["No, Ka lies", "False", "Ka lies"], ["Ka tells the truth", "not sure"]),
        ("Plausible?", "no", ["The sentence is not plausible."], ["No idea", "No/Yes"]),
        ("Is the following sentence plausible?", "yes", ["Plausible", "True"], ["not plausible", "implausible"]),
        ("Which?\n(A) Up\n(B) Monsters, Inc", "Monsters, Inc", ["B", "Monsters Inc."], ["A"]),
        ("Close it: { [", "] }", ["]}", r"] \}"], ["} ]", "]"]),
    ],
)
def test_bbh(question, gold, right, wrong):
    example = dspy.Example(bbh.fields({"input": question, "target": gold}))
    assert [answer for answer in right + wrong if bbh.metric(example, dspy.Prediction(answer=answer))] == right


@pytest.mark.parametrize("question", ["Does Ka tell the truth?", 'Is the following sentence plausible? "He ran."'])
def test_a_question_that_wants_yes_or_no_says_so(question):
    assert bbh.fields({"input": question, "target": "no"})["question"] == f"{question}\nOptions:\n- Yes\n- No"


@pytest.mark.parametrize(("answer", "right"), [("] }", True), ("{ [ ] }", True), ("} ]", False), ("]", False)])
def test_dyck_languages(answer, right):
    example = dspy.Example(dyck_languages.fields({"input": "Complete it. Input: { [", "target": "] }"}))
    assert dyck_languages.metric(example, dspy.Prediction(brackets=answer)) is right


@pytest.mark.shared
def test_every_task_of_bbh_takes_its_own_gold_as_right_and_another_as_wrong(shared, tmp_path):
    rows = [json.loads(line) for line in (shared / "tasks" / "bbh_sample.jsonl").read_text().splitlines()]
    for name in BBH:
        own = [row for row in rows if row["task"] == name]
        (path := tmp_path / f"{name}.json").write_text(json.dumps(own))
        examples = gather(f"bbh_{name}={path}")
        assert len(examples) == 10
        for example in examples:
            (output,) = example.task.outputs
            for gold in {other.gold for other in examples}:
                values = example.task.format.read(f"So:\n{example.task.format.write({output: gold})}")
                assert example.task.score(example, values, Grading()).correct == (gold == example.gold), (name, gold)


@pytest.mark.parametrize(
    ("expression", "finding"),
    [
        ("8 / (3 - 8 / 3)", ""),
        (r"$8 \div \left(3 - 8/3\right) = 24$", ""),
        ("8 * 3", "It uses 3, 8, and must use 3, 3, 8, 8."),
        ("8 + 8 + 3 + 3 = 24", "8 + 8 + 3 + 3 is 22, not 24."),
        ("8 * 8 / (3 - 3)", "divides by zero"),
        ("8 ** 8 ** 3 ** 3", "not an expression"),
        ("print(24)", "not an expression"),
        ("(" * 5000, "not an expression"),
    ],
)
def test_game24(expression, finding):
    check = game24.verifier({"numbers": "3 3 8 8"}, dspy.Prediction(expression=expression))
    assert bool(check) == (not finding) and finding in check.feedback


def test_game24_deals_only_hands_that_can_be_solved():
    assert game24._reachable((3, 3, 8, 8)) and not game24._reachable((1, 1, 1, 1))
    first = [row["id"] for row in islice(game24.rows(), 20)]
    assert len(set(first)) == 20 and first == [row["id"] for row in islice(game24.rows(), 20)]


@pytest.mark.parametrize(
    ("words", "finding"),
    [
        ("ant, Bee, cod", ""),
        ("ant cod", '"bee" is missing.'),
        ("ant ant bee cod", '"ant" is not in the list, or is there too often.'),
        ("bee ant cod", '"ant" must come before "bee".'),
    ],
)
def test_word_sorting_is_verified_as_it_is_graded(words, finding):
    example = dspy.Example(word_sorting.fields({"input": "Sort these: List: cod ant bee", "target": "ant bee cod"}))
    prediction = dspy.Prediction(words=words)
    assert word_sorting.verifier({"question": example.question}, prediction).feedback == finding
    assert word_sorting.metric(example, prediction) == (not finding)


@pytest.mark.parametrize(
    ("body", "verified", "right"),
    [("2 * n", True, True), ("n * n", True, False), ("n", False, False), ("exit()", False, False)],
)
def test_humaneval_verifies_by_the_docstring_and_grades_by_the_hidden_test(body, verified, right):
    prompt = 'def double(n):\n    """\n    >>> double(2)\n    4\n    """\n'
    example = dspy.Example(prompt=prompt, test="def check(f):\n    assert f(5) == 10", entry_point="double")
    prediction = dspy.Prediction(function=dspy.Code(code=f"def double(n):\n    return {body}"))
    check = humaneval.verifier({"prompt": prompt}, prediction)
    assert (bool(check), humaneval.metric(example, prediction)) == (verified, right)
    assert body != "n" or "it returned 2" in check.feedback


@pytest.mark.parametrize(
    ("call", "finding"), [("`f('ba')`", None), ("f('ab')", "it returned 'ba'"), ("'ab'", "not one call")]
)
def test_cruxeval_input(call, finding):
    check = cruxeval_input.verifier({"code": "def f(s): return s[::-1]", "output": "'ab'"}, dspy.Prediction(call=call))
    assert finding in check.feedback and not check if finding else check


@pytest.mark.parametrize(("output", "right"), [('["a",1]', True), ("['a', '1']", False), ("f(1)", False)])
def test_cruxeval_output(output, right):
    assert cruxeval_output.metric(dspy.Example(output="['a', 1]"), dspy.Prediction(output=output)) == right
