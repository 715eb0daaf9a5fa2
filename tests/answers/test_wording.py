"""Answers as models word them: each is graded right against its value, and wrong against a part of it."""

import pytest

from rrs_program.answers.extract import extract_answer
from rrs_program.evaluation.grading import grade


def passes(reply, gold):
    return grade({"gold": gold}, extract_answer(reply)).correct


@pytest.mark.parametrize("lead", ["The answer is ", "Therefore, the value is ", "**Final Answer:** "])
@pytest.mark.parametrize(
    ("written", "value", "part"),
    [
        ("2**n", "2^n", "2"),
        ("10**k + 1", "10^k+1", "10"),
        ("2 ** 10", "1024", "2"),
        (r"2\*sqrt(3)", r"2\sqrt3", "2"),
        ("2*math.sqrt(3)", r"2\sqrt3", "2"),
        ("2 ln 3", r"2\ln 3", "2"),
        ("2 sin x", r"2\sin x", "2"),
        ("4*arctan(2)", r"4\arctan 2", "4"),
        ("3*log2(5)", r"3\log_2 5", "3"),
        ("2 root 3", r"2\sqrt3", "2"),
        ("2θ", r"2\theta", "2"),
        ("2ⁿ − 1", "2^n-1", "2"),
        ("2∛5", r"2\sqrt[3]{5}", "2"),
        ("2⅓", "7/3", "2"),
        ("2<sup>10</sup>", "1024", "2"),
        ("x^2 + 2xy + y^2", "(x+y)^2", "x^2"),
        ("a^2 + ab + 3", "a^2+ab+3", "a^2"),
        ("2 times sqrt(3)", r"2\sqrt3", "2"),
        ("3 over 4", "3/4", "3"),
        ("3 out of 4", "3/4", "3"),
        ("5 squared", "25", "5"),
        ("negative 5", "-5", "5"),
        ("–5", "-5", "5"),
        ("\u20115", "-5", "5"),
        ("€25", "25", "2"),
    ],
)
def test_an_expression_is_read_whole(lead, written, value, part):
    assert passes(f"{lead}{written}.", value) and not passes(f"{lead}{written}.", part)


@pytest.mark.parametrize("written", ["2ℵ", "2 + unknown", "2*width", "2 ^ half of n", "a multiple of 2"])
def test_notation_that_cannot_be_read_does_not_pass_for_its_first_number(written):
    assert not passes(f"The answer is {written}.", "2")


@pytest.mark.parametrize(
    ("reply", "value"),
    [
        ("**Answer:** She has 33 shells.", "33"),
        ("### Answer\nShe needs 3 bolts in total.", "3"),
        ("He sells 9 eggs. He earns $18.", "18"),
        ("First add 20 and 13.\nShe has 33 shells in total.", "33"),
        ("Multiply 7 by 8\n56", "56"),
        ("7 * 8 = 56\n\n56", "56"),
        ("## Final Answer\n\n### 42", "42"),
        ("**Final Answer** → 42", "42"),
        ("Final answer:\n```text\n42\n```", "42"),
        ("The answer is “B”.", "B"),
        ("The answer is <b>42</b>.", "42"),
        ("The correct option is B.", "B"),
        ("The answer is 12 out of 30 students.", "12"),
        ("The answer is 3 times.", "3"),
        ("The answer is 42 – the larger root.", "42"),
        ("The answer is 5cm.", "5cm"),
        ("Therefore, the 2nd number is 7.", "7"),
        ("Answer: Route 66", "Route 66"),
    ],
)
def test_an_ordinary_ending(reply, value):
    assert passes(reply, value)


@pytest.mark.parametrize(
    "reply",
    [
        "Answer: It is not 5.",
        "I need the degree. Its highest power is 4.",
        "The digit is 8. This implies b > 8.",
        "Add 3 and 4. Now subtract 5.",
        "It has 3 sides. Wait, that fails. It has 4 sides.",
        "The answer is 17. Does that make sense? Wait, no.",
        "The answer is 17. But you need to check that.",
        "The values of n:\n1\n2",
    ],
)
def test_what_concludes_nothing(reply):
    assert extract_answer(reply) is None


@pytest.mark.parametrize(
    ("after", "value"),
    [
        ("**Answer: (B) 12**", "B"),
        ("Answer: B) 12", "B"),
        ("Answer: B. 12", "B"),
        ("Answer: Option B", "B"),
        ("The correct choice is (B).", "B"),
        ("Answer: B) 12", "12"),
        ("Final answer: 8 apples", "8"),
        ("Hmm, that's not right. The answer is 8.", "8"),
        ("But wait, I forgot the tax. So the answer is 8.", "8"),
        ("Wait, that is wrong. It should be 8.", "8"),
        ("Wait, that is wrong. The answer is 8.\n\nWould you like me to go over step 2?", "8"),
    ],
)
def test_what_overrules_a_box(after, value):
    assert passes(f"\\boxed{{12}}.\n\n{after}", value)


def test_a_word_overrules_a_box_only_after_it_is_taken_back():
    assert extract_answer(r"\boxed{Yes}. Wait, that is wrong. The final answer is No.") == "No"
    assert extract_answer(r"\boxed{Yes}. The final answer is affirmative.") == "Yes"


@pytest.mark.parametrize(
    ("box", "after"),
    [("12", "Final answer: 12 apples"), (r"2\sqrt3", "Final answer: 3.46 metres"), ("12", "To pass, it should be 8.")],
)
def test_what_leaves_a_box_standing(box, after):
    assert extract_answer(f"\\boxed{{{box}}}\n\n{after}", prose=False) == box


@pytest.mark.parametrize(
    "reply",
    [
        r"So a is \boxed{4} and b is \boxed{2}.",
        r"So $a$ is $\boxed{4}$ and $b$ is $\boxed{2}$.",
        r"**a** = \boxed{4}, **b** = \boxed{2}",
        r"\(a = \) \(\boxed{4}\), \(b = \) \(\boxed{2}\)",
        "$$a=\\boxed{4}$$\n$$b=\\boxed{2}$$",
        "\\[\na=\\boxed{4}\n\\]\n\\[\nb=\\boxed{2}\n\\]",
    ],
)
def test_boxes_keep_their_names(reply):
    assert passes(reply, "a=4, b=2") and passes(reply, "(4, 2)") and not passes(reply, "a=2, b=4")


def test_a_name_given_twice_is_restated():
    assert extract_answer("$$a=\\boxed{4}$$\n$$a=\\boxed{2}$$") == "2"


def test_the_first_of_several_results_is_not_the_answer():
    assert not passes("**Final Answer**\n\nThe results are:\n\n1. Settling time: 4\n\n2. Rise time: 9", "4")
