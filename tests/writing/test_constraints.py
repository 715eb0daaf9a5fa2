"""A forced `Literal`, enum or Pydantic output is held to its type, where the engine can do that."""

import json
import logging
import re
from enum import Enum
from typing import Literal

import dspy
import pytest
from pydantic import BaseModel, Field
from rrs_program.tasks.constraints import forced_fields

from rrs_program import RRSModule, connect
from rrs_program.engines.base import Constraint
from rrs_program.engines.client import Client, Position
from rrs_program.engines.http import Server
from rrs_program.tasks.formats import format_for
from rrs_program.transcript import Message, Transcript
from tests.scripted import by_phase
from tests.servers import MODEL

ODD = Literal["C++ (new)", "U.S.", "$5", "a-b/c é", "日本語", 'say "x"', "a\\b", "[1|2]*"]
QUESTION = "Ann is 31, and likes red."


class Colour(Enum):
    RED, BLUE = "red", "deep blue"


class Pet(BaseModel):
    colour: Colour
    legs: int = Field(ge=0, le=8)


class Tags(BaseModel):
    tags: set[str]


def giving(**outputs):
    fields = {name: (kind, dspy.OutputField()) for name, kind in outputs.items()}
    return dspy.Signature({"q": (str, dspy.InputField())} | fields)


def fields_of(**outputs):
    return forced_fields(format_for(giving(**outputs).output_fields))


def grammars(server):
    return [ask.sampling.get("regex") or ask.sampling.get("json_schema") for ask in server.asks]


def draft_only(signature):
    return RRSModule(signature, budget=400, cycle="critique-only")


@pytest.mark.parametrize("kind", [ODD, ODD | None, Colour, Colour | Literal[3], Literal[1, 10], Literal["a", "A"]])
@pytest.mark.parametrize("beside", [{}, {"n": int | None}], ids=["alone", "tagged"])
def test_every_choice_matches_the_regex_and_reads_as_a_value_of_its_own(kind, beside):
    form = format_for(giving(out=kind, **beside).output_fields)
    constraint = forced_fields(form)[0].constraint
    assert all(re.fullmatch(constraint.regex, choice) for choice in constraint.choices)
    assert len({form.read(form.lead + choice)["out"] for choice in constraint.choices}) == len(constraint.choices) > 1


@pytest.mark.parametrize("outputs", [{"answer": str}, {"n": int}, {"a": bool, "b": list[int]}, {"code": dspy.Code}])
def test_other_outputs_are_forced_in_one_request_without_a_constraint(scripted, outputs):
    server = scripted(by_phase("Hm."))
    steps = draft_only(giving(**outputs))(q="q").reflection.steps
    assert [step.forced for step in steps if step.phase == "initial"] == [False, True] and not any(grammars(server))


@pytest.mark.parametrize("engine", ["litellm", "litellm-chat"])
def test_an_engine_that_cannot_constrain_forces_in_one_request(scripted, engine):
    lead = "<n>" if engine == "litellm-chat" else ""
    server = scripted(by_phase("Hm.", forced=f"{lead}2</n><out>red</out>"), lm={"engine": engine})
    assert draft_only(giving(n=int, out=Colour))(q="q").out is Colour.RED
    assert len(server.phase("initial", forced=True)) == 1 and not any(grammars(server))


def test_each_field_is_forced_under_its_own_constraint(scripted):
    replies = ["Hm.", "Because.</why> And more.", "red</out>", "12</n>", '{"colour": "red", "legs": 4}', "Fine."]
    server = scripted(lambda ask: replies.pop(0))
    result = draft_only(giving(why=str, out=Colour, n=int, pet=Pet))(q="q")
    assert (result.why, result.out, result.n, result.pet) == ("Because.", Colour.RED, 12, Pet(colour="red", legs=4))
    assert grammars(server)[:4] == [None, None, "(red</out>|deep blue</out>)", "-?[0-9]+</n>"]
    assert json.loads(grammars(server)[4]) == Pet.model_json_schema() and grammars(server)[5] is None
    written = '<why>Because.</why>\n<out>red</out>\n<n>12</n>\n<pet>{"colour": "red", "legs": 4}</pet>'
    assert written in server.phase("critique")[0].prompt


def test_a_long_text_leaves_room_for_the_label_after_it(scripted):
    scripted(lambda ask: "red</out>" if ask.sampling.get("regex") else " ".join(map(str, range(900))))
    result = draft_only(giving(why=str, out=Colour))(q="q")
    assert result.out is Colour.RED and result.why.startswith("0 1 2") and result.reflection.tokens <= 400
    assert "the forced `why` was cut off" in result.reflection.notes


def test_half_a_text_does_not_replace_a_whole_one(scripted):
    endless = " ".join(map(str, range(900)))
    scripted(by_phase(f"<why>Whole.</why><out>red</out> {endless}", forced=endless))
    assert draft_only(giving(why=str, out=Colour))(q="q").why == "Whole."


@pytest.mark.parametrize(
    ("kind", "text", "rest"),
    [
        (Colour, "deep", " blue</x>"),
        (Literal["very good", "very bad"], "very", None),
        (Literal[1, 10], "1", None),
        (int, "12", None),
        (int, "12<", "/x>"),
        (str, "a <", None),
        (str, "a</", "x>"),
        (list[str], '["a"]', "</x>"),
        (list[str], '["a <', None),
        (int | None, "12", None),
    ],
)
def test_a_value_that_was_cut_off_counts_only_if_it_could_end_no_other_way(kind, text, rest):
    assert fields_of(x=kind, out=Colour)[0].rest(text, cut_off=True) == rest


def test_a_constraint_is_part_of_the_requests_key(scripted):
    client = Client(scripted().lm)
    request = client.prompt(Transcript((Message("user", "q"),))), Position("initial", 0, 0, 1), 8, ()
    constraints = [None, Constraint(("a", "b")), Constraint(("a", "c")), Constraint(schema="{}")]
    assert len({client.key(*request, constraint) for constraint in constraints}) == 4


def test_a_server_without_grammars_is_sent_none(scripted, monkeypatch):
    describe = Server.describe
    monkeypatch.setattr(Server, "describe", lambda *given: describe(*given) | {"grammar_backend": "none"})
    server = scripted(by_phase("Hm.", forced="red}"))
    assert draft_only(giving(out=Colour))(q="q").out is Colour.RED and not any(grammars(server))


def cut_short(signature):
    """The draft ends after a few tokens, so that its answer has to be forced."""
    module = draft_only(signature)
    module.initial.update_config(max_tokens=32)
    module.critique.update_config(max_tokens=1)
    return module


@pytest.mark.parametrize(
    "outputs", [{"out": ODD}, {"out": Pet}, {"n": int, "out": Colour, "sure": bool}], ids=["literal", "model", "three"]
)
def test_real_sglang_obeys_and_keeps_its_cache(sglang_url, outputs):
    result = cut_short(giving(**outputs))(q=QUESTION, lm=connect(url=sglang_url, temperature=0))
    steps = result.reflection.steps
    assert result.out is not None and sum(step.forced for step in steps) == len(outputs)
    assert all(step.cached_tokens >= step.reusable_tokens for step in steps[1:])


def test_real_sglang_refuses_a_schema_once_and_the_answer_is_still_forced(sglang_url, caplog):
    lm = connect(url=sglang_url, temperature=0)
    with caplog.at_level(logging.WARNING, "rrs_program"):
        results = [cut_short(giving(out=Tags))(q=QUESTION, lm=lm) for _ in range(2)]
    assert all(result.reflection.steps[1].forced and result.reflection.steps[1].text for result in results)
    assert caplog.text.count("its grammar was refused") == 1 and "uniqueItems" in caplog.text


def test_the_frontend_constrains_choices_and_sends_no_schema(sglang_url):
    import sglang as sgl

    def run(signature):
        program = cut_short(signature).to_sglang()
        return program.run(q=QUESTION, temperature=0, backend=sgl.RuntimeEndpoint(sglang_url))

    state = run(giving(out=ODD, n=int))
    assert state["out"] in ODD.__args__ and isinstance(state["n"], int)
    assert run(giving(out=Tags))["reflection"].steps[1].forced


@pytest.mark.model
def test_the_local_engine_keeps_to_the_choices():
    lm = connect(MODEL, temperature=1.5, seed=0)
    result = cut_short(giving(out=ODD, colour=Colour | None, sure=bool))(q=QUESTION, lm=lm)
    assert result.out in ODD.__args__ and isinstance(result.sure, bool)
    assert sum(step.forced for step in result.reflection.steps) == 3
