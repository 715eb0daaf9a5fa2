import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rrs_program.answers.extract import after_thinking, extract_answer, extract_code, last_box

quick = settings(derandomize=True, max_examples=150, deadline=None, database=None)
PIECES = [r"\boxed{", "{", "}", r"\{", "\\", "$", "$$", r"\(", r"\)", "<think>", "</think>", "```", "\n", "\n\n", " "]
PIECES += ["final answer is ", "Answer:", "So, ", "Therefore ", "7", ".", ", ", " and ", "**", "x = ", "- ", "\ue000"]
noise = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=30).map("".join)
latex = st.recursive(
    st.sampled_from(["1", "x+2", r"\pi", r"\{3\}", r"\left\{y\right."]),
    lambda inner: st.builds(r"\frac{{{}}}{{{}}}".format, inner, inner),
    max_leaves=6,
)


@pytest.mark.parametrize(
    ("text", "reply"),
    [
        ("<think>a</think>b", "b"),
        ("a</think>b", "b"),
        ("a", "a"),
        ("<think>a", ""),
        ("a</think>b<think>c", ""),
        ("<think>a</think>b<think>c</think>d", "d"),
        ("[THINK]a[/THINK]b", "b"),
        ("<|begin_of_thought|>a<|end_of_thought|>b", "b"),
    ],
)
def test_after_thinking(text, reply):
    assert after_thinking(text) == reply


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        (r"\boxed{2}. No, that drops a case: \boxed{3}", "3"),
        (r"\boxed{2}, or rather \boxed{3}", "3"),
        (r"x is \boxed{2}, so the sum is \boxed{3}", "3"),
        ("\\boxed{2}\n\n\\boxed{3}", "3"),
        (r"\boxed{3} \boxed{3}", "3"),
        (r"$\boxed{2}$, $\boxed{4}$ and $\boxed{3}$.", "2, 4, 3"),
        (r"$\boxed{7}$ goats and $\boxed{7}$ toys", "7, 7"),
        ("- a: \\boxed{1}\n- b: \\boxed{2}", "1, 2"),
        (r"$\boxed 9$", "9"),
        (r"\\boxed{9}", "9"),
        (r"\boxed{\boxed{5}}", "5"),
        (r"\boxed {5}, as \boxed{} asks", "5"),
        (r"\boxed{5} and again \boxed{\frac{1", "5"),
        ("I said \\boxed{2}, which was wrong.\n\n**Final Answer:** 3", "3"),
        (r"\boxed{2}. The final answer is a prime.", "2"),
        ("\\boxed{8}\n\nThe final answers are:\n\n1. $3$\n\n2. $8$", "8"),
        ("**Final Answer**\n\\boxed{4}\n</think>\nTo solve this we first", "4"),
        (r"The final answer is $\frac{1}{2}$. I hope it is correct.", r"\frac{1}{2}"),
        ("### Final Answer\n\\[\nx = 1.5.\n\\]", "x = 1.5"),
        ("**Final Answer**\n- x = 1\n- x = 2", "x = 1, x = 2"),
        ("so the final answer is east.", "east"),
        ("Answer: B", "B"),
        ("The answer is (C).", "(C)"),
        ("<answer>12</answer>", "12"),
        ("3 + 4 = 7\n#### 7", "7"),
        ("The answer is 1,250 dollars.", "1,250"),
        ("The answer is 2.5 million.", "2.5 million"),
        ("The answer is 5 apples or 6.", "5 apples or 6"),
        ("</think>\n\n42", "42"),
        *((f"6 * 7 is less than 50.\nFinal Answer {mark} 42", "42") for mark in ("-", "–", "—", "--", "->", "=>")),
        ("**Final Answer** - -42.", "-42"),
        ('{"answer": 42}', "42"),
        ("{answer: 42}", "42"),
        (r'{"answer": "2\u03c0"}', "2π"),
        ('Final answer: 42\nCheck: {"result": true}', "42"),
        ("\\boxed{42}\nThat is my final answer - 3 methods agree.", "42"),
        ("Final answer: 12\nTo check the answer -> 12 * 3 = 36", "12"),
        ('```json\n{"reasoning": "The answer is 41?", "Final Answer": "4.50"}\n```\nHope this helps!', "4.50"),
        ('{"answer": [1, 2], "steps": [{"result": 3}]}', "1, 2"),
        (r'{"answer": "\frac{1}{2}"}', r"\frac{1}{2}"),
        (r"So: {'answer': '\\sqrt{2}'}", r"\sqrt{2}"),
        (r"Thus, the point is \((3, \frac{\pi}{2})\).", r"(3, \frac{\pi}{2})"),
        ("So, the radius is 3 units.\n\nI think that's it.", "3"),
        ("It costs $5 and sells for $23. She makes **$18** a day.", "$18"),
        ("Therefore, the roots are 1, 2, and 3.", "1, 2, and 3"),
        ("So, m = 2 and n = 3, and m + n = 5.", "m + n = 5"),
        ("Yes, 4 is the correct solution. The check gives 10000.", "4"),
        ("</think>We simplify:\n\\[ \\sqrt{8} = 2\\sqrt{2} \\]", r"\sqrt{8} = 2\sqrt{2}"),
    ],
)
def test_the_answer_is_found(text, answer):
    assert extract_answer(text) == answer


@pytest.mark.parametrize(
    "text",
    [
        "",
        r"<think>So it is \boxed{3}",
        r"<think>perhaps \boxed{3}</think>I cannot tell.",
        r"perhaps \boxed{3}</think>",
        r"which gives \boxed{\frac{1",
        "Try n = 16, which fails. Next I try n = 17",
        "Try n = 16, which fails. Next I try n = 17.",
        "They meet after 1.5 hours.",
        "Therefore, the sum is 17",
        "So the answer is 17. Wait, let me check that",
        "Maybe the answer is 17.",
        "Therefore, it is not 17.",
        "Therefore, 17 is impossible.",
        "The answer is not 17.",
        "I think the answer is correct.",
        "I hope these answers are helpful.",
        "We now compute:\n\n1.",
        '{"answer": null, "confidence": 0.5}',
        '{"steps": [{"result": 3}]}',
    ],
)
def test_a_stray_number_is_no_answer(text):
    assert extract_answer(text) is None


def test_a_cut_off_text_concludes_nothing():
    assert extract_answer("So, the sum is 17.") == "17"
    assert extract_answer("So, the sum is 17.", cut_off=True) is None
    assert extract_answer(r"It is \boxed{17}, because", cut_off=True) == "17"


@pytest.mark.parametrize(
    ("text", "program"),
    [
        ("```python\na\n```\nBetter:\n```python\nb\n```", "b"),
        ("```\nif a:\n    b\n```", "if a:\n    b"),
        ("```py\r\na\r\n```\r\n", "a"),
        ("1. Code:\n   ```python\n   if a:\n       b\n   ```", "if a:\n    b"),
        ("Here: ```python\nif a:\n    b```", "if a:\n    b"),
        ("````python\ns = '''\n```\n'''\n````", "s = '''\n```\n'''"),
        ("```python\nprint('```')\n```", "print('```')"),
        ("```python\nabandoned\n```python\nb\n```", "b"),
        ("```python\na\n```</think>No code.", None),
        ("<think>```python\na\n```", None),
        ("```python\ncut off", None),
        ("```python\n\n```", None),
        ("Here is `solve`: ```python\na\n```\nIt gives\n```\n1\n```", "a"),
        ('```python title="a.py"\na\n```\nIt gives\n```\n1\n```', "a"),
        ("```python:a.py\na\n```\nIt gives\n```\n1\n```", "a"),
        ("~~~python\na\n```\n~~~", "a\n```"),
        ("```python\na\n~~~\n```", "a\n~~~"),
    ],
)
def test_extract_code(text, program):
    assert extract_code(text) == program


PROGRAM = "def solve(n):\n    return n + 1\n\nprint(solve(int(input())))"


@pytest.mark.parametrize(
    "after",
    [
        "```text\nIt adds one.\n```",
        "```\n4\nYes\n```",
        "```bash\npython solve.py < input.txt\n```",
        "```\n$ echo 3 | python solve.py\n```",
        "```python\n# For example:\nprint(solve(3))\n```",
        "```python\nfrom solution import solve\nassert solve(3) == 4\n```",
        "```python\n>>> solve(3)\n4\n```",
        "```python\nimport solution\nprint(solution.solve(3))\n```",
        "```python\n[0, 1]\n```",
        "```python\n# Input: 1\n# It will print(2)\n```",
        "```python\nnums = [2, 7]\ntarget = 9\n```",
        "```python\n    return n + 1\n```",
        "```python\nprint(n + 1)\n```",
        "```python\nn = int(input())\n```",
        "```\nTraceback (most recent call last):\n  print(n)\n```",
    ],
)
@pytest.mark.parametrize("label", ["python", "Python3", ""])
def test_what_follows_a_program_is_not_run(label, after):
    reply = f"```{label}\n{PROGRAM}\n```\nFor example:\n{after}"
    assert extract_code(reply) == PROGRAM != extract_code(reply, last_block=True)
    for corrected in (PROGRAM.replace("+ 1", "+ 2"), "print(int(input()) + 2)", "import math\nprint(math.solve(2))"):
        assert extract_code(f"{reply}\nNo, rather:\n```{label}\n{corrected}\n```\n```\n5\n```") == corrected


@pytest.mark.parametrize(
    "corrected",
    [
        "def main():\n    def solve(n):\n        return n\n    print(solve(int(input())))\nmain()",
        "class Solution:\n    def f(self, x: List):\n        def solve(n):\n            return n\n        solve(x)",
        "# No need for solve() any more.\nprint(int(input()), 'solve()', '\\d')",
        "from math import *\nprint(gcd(4, int(input())))",
        "solve = lambda n: n\nprint(solve(int(input())))",
        "def main(:\n    print(1)",
    ],
)
@pytest.mark.filterwarnings("error")
def test_a_corrected_program_wins_whatever_names_it_shares(corrected):
    first = f"from typing import List\ndef input(): ...\ndef gcd(a, b): ...\n{PROGRAM}"
    assert extract_code(f"```python\n{first}\n```\nToo slow. Instead:\n```python\n{corrected}\n```") == corrected


def test_a_program_in_another_language():
    assert extract_code("```sql\nSELECT 1\n```\nIt gives:\n```\n1\n```", "SQL") == "SELECT 1"


@quick
@given(noise)
def test_any_text_gives_an_answer_or_none(text):
    for extract in (extract_answer, extract_code, last_box):
        found = extract(text)
        assert found is None or found.strip()
    assert after_thinking(text) in text


@quick
@given(noise, latex)
def test_nothing_in_the_thinking_changes_a_boxed_answer(thinking, answer):
    text = rf"{thinking}</think>It is $\boxed{{{answer}}}$."
    assert extract_answer(text) == last_box(text) == answer


@quick
@given(latex, st.data())
def test_a_box_cut_anywhere_is_no_box(answer, data):
    box = rf"\boxed{{{answer}}}"
    assert last_box(box[: data.draw(st.integers(0, len(box) - 1))]) is None


@quick
@given(noise)
def test_open_thinking_holds_no_answer(text):
    text = "<think>" + text.replace("</think>", " ")
    assert extract_answer(text) is extract_code(text) is None


@quick
@given(noise, st.text(st.characters(exclude_characters="`\r<[")).filter(str.strip))
def test_a_program_comes_back_unchanged(thinking, program):
    assert extract_code(f"{thinking}</think>\n```python\n{program}\n```\nDone.") == program


@pytest.mark.parametrize("unit", [r"\boxed{", "{", "$", r"\(", " ", "\n", "`", "*", "(", "answer is ", "<|", "\\"])
def test_a_million_characters_of_one_thing(unit):
    # Quadratic work would take hours here.
    assert extract_answer(unit * (1_000_000 // len(unit)) + " and then") is None
    assert extract_code(unit * (1_000_000 // len(unit))) is None
