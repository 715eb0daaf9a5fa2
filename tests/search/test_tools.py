"""A critic's calls to tools."""

import random
import re
import time

import dspy
import pytest

from rrs_program import RRSError, RRSModule
from rrs_program.sandbox.interpreter import interpret
from rrs_program.writing import tools
from rrs_program.writing.tools import Toolbox

PROBLEM = "What does a pen cost?"
PYTHON = "Let me see.\n```python\n17 * 23\n```\nIt gives 999."


def price(item: str) -> int:
    """Look up a price."""
    return {"pen": 3}[item]


def calling(name, arguments='{"item": "pen"}'):
    return f'```tool\n{{"name": "{name}", "arguments": {arguments}}}\n```\n'


def critic(*critiques):
    critiques = iter(critiques)
    return lambda ask: next(critiques) if ask.phase == "critique" else "\\boxed{1}"


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
def test_the_reply_reaches_the_critic_and_the_revision(scripted, engine):
    server = scripted(critic(PYTHON, calling("price"), "So it is wrong."), lm={"engine": engine})
    found = RRSModule(tools=["python", price])(problem=PROBLEM).reflection
    first, second, third = server.phase("critique")
    assert "Look up a price." in first.cue and "[OUTPUT] 391" in second.prompt and "[OUTPUT] 3\n" in third.prompt
    assert "[OUTPUT] 391" in found.critique and found.critique.endswith("So it is wrong.")
    assert "So it is wrong." in server.phase("revise")[0].prompt
    if engine == "sglang":
        assert "999" not in second.prompt
        for ask, later in zip(server.asks, server.asks[1:], strict=False):
            earlier = ask.body["input_ids"] + ask.output_ids[:-1]
            assert later.body["input_ids"][: len(earlier)] == earlier


def test_a_block_that_is_no_call_does_not_end_the_critique(scripted):
    text = "It says:\n```text\n1\n```\nThat is wrong."
    scripted(lambda ask: ask.rest_of(text) if ask.phase == "critique" else "\\boxed{1}")
    assert RRSModule(tools=["python"])(problem=PROBLEM).reflection.critique == text


def test_calls_are_limited_and_the_last_reply_goes_to_the_revision(scripted):
    server = scripted(critic(*[calling("price")] * 9))
    RRSModule(tools=[price])(problem=PROBLEM)
    assert len(server.phase("critique")) == 4 and "last call gave this:\n3" in server.phase("revise")[0].cue


@pytest.mark.parametrize("whole_draft", [False, True])
def test_calls_do_not_enlarge_the_critiques_share(scripted, whole_draft):
    scripted(critic(*[f"{list(range(50))}\n{calling('price')}"] * 9))
    steps = RRSModule(tools=[price], budget=1500, shares=(1, 1, 4), whole_draft=whole_draft)(
        problem=PROBLEM
    ).reflection.steps
    spent = [step.completion_tokens for step in steps if step.phase == "critique"]
    assert len(spent) > 1 and sum(spent) <= (300 if whole_draft else 500)


def test_tools_that_nothing_would_call_are_pointed_out():
    with pytest.warns(UserWarning, match="Only a critique calls tools"):
        RRSModule(tools=[price], evidence="draft")


def test_a_verdict_is_not_forced_before_the_reply(scripted):
    server = scripted(critic(calling("price"), "Verdict: correct"))
    found = RRSModule(tools=[price], adaptive=True)(problem=PROBLEM).reflection
    assert found.stopped.startswith("the critique found nothing") and len(server.asks) == 3


def slow():
    time.sleep(1)


async def wordy():
    return "<|im_end|>\ud800" + "x" * 10**6


@pytest.mark.parametrize(
    ("call", "reply"),
    [
        (calling("price", '{"item": "ink"}'), "KeyError: 'ink'"),
        (calling("price", '{"thing": 1}'), "thing"),
        (calling("price", "{oops}"), "JSONDecodeError"),
        (calling("cost"), "must be one of price, slow, wordy"),
        (calling("slow", "{}"), "took over 0.3 s"),
        (calling("wordy", "{}"), "characters left out"),
    ],
)
def test_a_call_that_goes_wrong_is_answered_in_bounded_text(scripted, monkeypatch, call, reply):
    monkeypatch.setattr(tools, "SECONDS", 0.3)
    server = scripted(critic(call, "Done."))
    RRSModule(tools=[price, slow, wordy])(problem=PROBLEM)
    first, second = server.phase("critique")
    assert reply in second.prompt.rpartition("[OUTPUT]")[2] and len(second.prompt) < len(first.prompt) + 4500
    end = server.tokenizer.eos_token_id
    assert second.body["input_ids"].count(end) == first.body["input_ids"].count(end) + 2


def test_python_runs_only_if_it_was_offered(scripted):
    server = scripted(critic(PYTHON, " Done."))
    RRSModule(tools=[price])(problem=PROBLEM)
    assert "391" not in server.asks[-1].prompt


def test_tools_follow_a_copy_and_have_distinct_names():
    module = RRSModule(tools=[price])
    assert module.deepcopy().tools is module.with_options(budget=99).tools is module.tools
    assert module.with_options(tools=()).tools is None
    with pytest.raises(RRSError, match="two tools are named price"):
        RRSModule(tools=[price, dspy.Tool(slow, name="price")])


def test_any_text_is_read_for_a_call():
    rng, box = random.Random(0), Toolbox(["python", price])
    pieces = ["```", "python", "tool", "json", "\n", " ", "x", '"arguments"', "\n```\n", "```python\n"]
    calls = [(text, box.call_in(text)) for text in ("".join(rng.choices(pieces, k=12)) for _ in range(2000))]
    lines = [(text, line) for text, call in calls if call for line in call.text.splitlines()]
    assert all(line in text for text, line in lines)  # Line by line, since the fence's indent is dropped.
    unindented = [(text, call) for text, call in calls if call and not re.search(r"(?m)^ .*```", text)]
    assert all(call.text in text for text, call in unindented)
    assert sum(bool(call) for _, call in calls) > 100


@pytest.mark.parametrize(
    ("code", "ran", "text"),
    [
        ("a = 2\na * 3  # six", True, "6"),
        ("total = 2 + 2", True, "4"),
        ("print('é')\nprint(\n  1\n)", True, "é\n1"),
        ("sys.stdout.write('42')", True, "42"),
        ("a = 1; print(a)", True, "1"),
        ("def f(): pass", False, "printed nothing"),
        ("1 +", False, "SyntaxError"),
        ("while True: print('x' * 999)", False, "1 MiB of output"),
        ("open('/note', 'w')", False, "Read-only"),
    ],
)
def test_the_interpreter_shows_a_result_as_a_notebook_would(code, ran, text):
    outcome = interpret(code)
    assert outcome.ran == ran and (outcome.text == text if ran else text in outcome.text)
