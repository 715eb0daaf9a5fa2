import random

import pytest

from rrs_program.report.cards import Passages, cards
from rrs_program.report.stories import changes
from rrs_program.transcript import BREAK, Step
from rrs_program.writing.moves import moves_of


def step(cue, text, phase="initial", finish="stop", **fields):
    return Step(phase, cue, text, 1, None, 1, finish, **fields)


def shown(*steps):
    passages = Passages()
    made = cards(moves_of(steps), passages)
    texts = [passage["text"] for passage in passages.to_list()]
    return [(card["title"], [(kind, texts[place]) for kind, place in card["parts"]]) for card in made]


def test_words_put_into_a_thought_are_marked():
    assert shown(step("Sum?<think>\n", "One."), step("Wait", ", two.</think>Three.")) == [
        ("Draft", [("thought", "One."), ("inserted in thought", "Wait"), ("thought", ", two."), ("reply", "Three.")])
    ]


def test_a_cut_off_thought_does_not_swallow_what_follows():
    assert shown(step("Sum?", "<think>One"), step("Answer now.", "4", forced=True), step("", "Fine.", "critique")) == [
        ("Draft", [("thought", "One")]),
        ("Draft, forced", [("reply", "4")]),
        ("Critique", [("reply", "Fine.")]),
    ]


def test_a_chat_model_that_goes_on_starts_outside_its_thought():
    assert shown(step("Sum?", "<think>One", finish="length"), step("Go on.", "4")) == [
        ("Draft", [("thought", "One"), ("inserted", "Go on."), ("reply", "4")])
    ]


def test_a_reply_that_spans_two_requests_is_whole():
    assert shown(step("Sum?", "```\nx ="), step("", " 4\n```")) == [("Draft", [("reply", "```\nx = 4\n```")])]


def test_a_quoted_tag_moves_no_boundary():
    assert shown(step(f"Is <{BREAK}think> a tag?", f"So is <{BREAK}/think>.")) == [
        ("Draft", [("reply", "So is </think>.")])
    ]


def test_methods_share_a_draft():
    passages, draft = Passages(), step("Sum?", "<think>Long.</think>4")
    cards(moves_of([draft]), passages)
    cards(moves_of([draft, step("[CRITIQUE]", "Fine.", "critique")]), passages)
    assert sorted(passage["text"] for passage in passages.to_list()) == ["4", "Fine.", "Long.", "Sum?", "[CRITIQUE]"]


@pytest.mark.parametrize(
    ("before", "opening", "closing"),
    [
        ("Here is `solve`: ", "```python", "```"),
        ("Not ```print(1)``` but: ", "```python", "```"),
        ("", '```python title="sol.py"', "```"),
        ("Here: ", '```python title="sol.py"', "```"),
        ("Here: ", "```python:sol.py", "````"),
        ("", "```python sol.py", "```"),
        ("", "~~~python", "~~~"),
        ("Use one ```python code block.\nOr ```print(1)```\nWell ~~~\n", "```python", "```"),
    ],
)
def test_a_fence_parts_code_from_prose(before, opening, closing):
    passages = Passages()
    passages.add(f"{before}{opening}\npass\n{closing}\nAfter.", coloured=True)
    code = [["fence", len(opening) + 1], ["keyword", 4], ["", 1], ["fence", len(closing)]]
    assert passages.to_list()[0]["blocks"] == [len(before), code, len("\nAfter.")]


@pytest.mark.parametrize("seed", range(10))
def test_a_difference_spells_both_texts(seed):
    chance = random.Random(seed)
    old = chance.choices(["a", "bb", "é", " ", "\n", ",", "<b>"], k=chance.choice([40, 6000]))
    new = [*old[:-9], "new", *old[-5:]]
    stretches = changes("".join(old), "".join(new))
    for text, other in ((old, "ins"), (new, "del")):
        assert "".join(part for kind, part in stretches if kind != other) == "".join(text)


def test_two_unlike_texts_are_not_shown_as_a_difference():
    assert changes("One fish swims.", "Quite another thing") == []
