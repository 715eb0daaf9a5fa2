"""A function's digest is the same wherever it stands, and changes with what it does."""

import os
import subprocess
import sys
from types import ModuleType

import pytest

from rrs_program.evaluation.runs.digests import of_function

SOURCE = """
import functools, re
LEAST, SEEN = 1, []
def helper(n): return n + 2
def plain(inputs, prediction, slack=3):
    SEEN.append(prediction)
    return all(helper(n) > LEAST - slack for n in prediction) and prediction in {"a", "b", "c"} and re.match("x", "")
class Checker:
    def __init__(self): self.limit, self.calls = 4, 0
    def __call__(self, inputs, prediction):
        self.calls += 1
        return self.inner(prediction)
    def inner(self, prediction): return len(prediction) < self.limit
bound, fixed, cached = Checker(), functools.partial(plain, slack=5), functools.cache(plain)
"""


def digest_of(name, source=SOURCE):
    exec(source, scope := {"__name__": "users"})
    return of_function(scope[name])


@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("plain", "1, []", "2, []"),
        ("plain", "n + 2", "n - 2"),
        ("plain", "slack=3", "slack=4"),
        ("plain", '"c"', '"d"'),
        ("bound", "4, 0", "5, 0"),
        ("bound", "< self", "> self"),
        ("fixed", "slack=5", "slack=6"),
        ("cached", "all(", "any("),
    ],
)
def test_a_change_in_what_it_does(name, old, new):
    assert digest_of(name) != digest_of(name, SOURCE.replace(old, new))


@pytest.mark.parametrize("name", ["plain", "bound", "fixed", "cached"])
def test_comments_position_and_state_change_nothing(name):
    moved = "# A note.\n\n" + SOURCE.replace("1, []", "1, [7]").replace("4, 0", "4, 9").replace(
        "    SEEN.", "\n    SEEN."
    )
    assert digest_of(name) == digest_of(name, moved)


def test_it_is_the_same_in_another_process():
    program = f"from rrs_program.evaluation.runs.digests import of_function\n{SOURCE}\nprint(of_function(plain))"
    env = os.environ | {"PYTHONHASHSEED": "7"}
    said = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, env=env, check=True)
    assert said.stdout.strip() == str(digest_of("plain"))


def test_a_judges_instructions_count():
    source = (
        "import dspy\njudge = dspy.Predict(dspy.Signature('a -> b', 'Be kind.'))\ndef metric(e, p): return judge(a=p)"
    )
    assert digest_of("metric", source) == digest_of("metric", source)
    assert digest_of("metric", source) != digest_of("metric", source.replace("kind", "strict"))


@pytest.mark.parametrize("call", ["helpers.same(e)", "same(e)"])
def test_a_helper_in_another_file_counts(tmp_path, call):
    def with_helper(body):
        helpers = ModuleType("helpers")
        exec(compile(f"def same(e): return {body}", tmp_path / "helpers.py", "exec"), vars(helpers))
        exec(
            f"def metric(e, p): return {call}", scope := {"__name__": "users", "helpers": helpers, "same": helpers.same}
        )
        return of_function(scope["metric"])

    assert with_helper("e") == with_helper("e") != with_helper("not e")
