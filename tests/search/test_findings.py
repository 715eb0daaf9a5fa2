"""An output that fails validation is a finding for the critic."""

from enum import Enum
from typing import Literal

import dspy
import pytest
from pydantic import BaseModel, Field, model_validator

from rrs_program import Check, RRSModule
from tests.scripted import by_phase


class Colour(Enum):
    RED, BLUE = "red", "blue"


class Span(BaseModel):
    start: int = Field(ge=0)
    end: int

    @model_validator(mode="after")
    def ordered(self):
        if self.end < self.start:
            raise ValueError("it ends before it starts")
        return self


def typed(kind, **constraints):
    return dspy.Signature({"q": (str, dspy.InputField()), "out": (kind, dspy.OutputField(**constraints))})


@pytest.mark.parametrize(
    ("signature", "reply", "error"),
    [
        (typed(int), "\\boxed{many}", "`out`: Input should be one plain number"),
        (typed(int, le=5), "\\boxed{9}", "`out`: Input should be less than or equal to 5 (given: 9)."),
        (typed(Literal["a", "b"]), "\\boxed{c}", "`out`: Input should be one of a, b (given: c)."),
        (typed(Colour), "<out>green</out>", "`out`: Input should be one of red, blue (given: green)."),
        (typed(Span), '<out>{"start": 5, "end": 1}</out>', "it ends before it starts"),
        (
            typed(list[Span]),
            '{"out": [{"start": -1}]}',
            "equal to 0 (given: -1). `out.0.end`: Field required (given: {",
        ),
        ("q -> x: int, y: bool", "<x>1.5</x><y>perhaps</y>", "(given: 1.5). `y`: Input should be True or False"),
    ],
    ids=range(7),
)
def test_the_critic_is_told_the_error(scripted, signature, reply, error):
    server = scripted(by_phase(reply, forced=""))
    found = RRSModule(signature)(q="q").reflection
    cue = server.phase("critique")[0].cue
    assert found.initial_answer is None and "The answer above failed validation. " in cue and error in cue
    assert any(note.startswith("the draft failed validation") and error in note for note in found.notes)
    assert "errors.pydantic.dev" not in cue and "validation" not in server.phase("revise")[0].cue


def test_an_answer_that_forcing_replaced_is_reported_beside_the_verifiers_finding(scripted):
    server = scripted(by_phase("\\boxed{9}", forced="3}"))
    result = RRSModule(typed(int, le=5), verifier=lambda inputs, prediction: Check(prediction.out == 2, "Odd."))(q="q")
    assert (result.reflection.initial_answer, result.out) == (3, 2)
    cue = server.phase("critique")[0].cue
    assert "first answer above failed validation" in cue and "(given: 9).\nAn outside check failed this answer." in cue


def test_a_forced_answer_that_fails_is_reported(scripted):
    server = scripted(by_phase("Hm.", forced="9}"))
    assert RRSModule(typed(int, le=5), cycle="direct-revision")(q="q").out == 2
    assert "The answer above failed validation" in server.phase("revise")[0].cue


@pytest.mark.parametrize("draft", ["\\boxed{1}", "No answer.", "\\boxed{many} " + "and so on " * 99], ids=range(3))
def test_a_valid_missing_or_cut_off_answer_is_no_finding(scripted, draft):
    server = scripted(by_phase(draft))
    RRSModule(typed(int), budget=200)(q="q")
    assert "validation" not in server.phase("critique")[0].cue


def test_with_no_valid_answer_yet_the_next_round_reads_the_revisions_error(scripted):
    server = scripted(by_phase("\\boxed{9}", revise=["\\boxed{8}", "\\boxed{4}", "\\boxed{6}"], forced=""))
    assert RRSModule(typed(int, le=5), rounds=4)(q="q").out == 4  # An invalid revision does not replace it.
    first, second, third = (ask.cue for ask in server.phase("critique"))
    assert "(given: 9)" in first and "(given: 8)" in second and "validation" not in third


def test_a_huge_value_is_cut_short(scripted):
    server = scripted(by_phase(f"<out>{[f'word {n} ' * 40 for n in range(15)]}</out>", forced=""))
    RRSModule(typed(list[int]))(q="q")
    assert "`out.0`" in server.phase("critique")[0].cue and len(server.phase("critique")[0].cue) < 3600
