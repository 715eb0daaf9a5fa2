"""Typed outputs are held to their types, where the engine can do that."""

import json
import logging
import re
from datetime import date, datetime
from enum import Enum
from typing import Annotated, Literal

import dspy
import pytest
from pydantic import AfterValidator, BaseModel, Field

from rrs_program import RRSModule, connect
from rrs_program.engines.client import Client, Position
from rrs_program.engines.constraint import Constraint, Slot
from rrs_program.engines.servers.http import Server
from rrs_program.tasks.formats import format_for
from rrs_program.transcript import Message, Transcript
from tests.scripted import Scripted, by_phase

ODD = Literal["C++ (new)", "U.S.", "$5", "a-b/c é", "日本語", 'say "x"', "a\\b", "[1|2]*"]
QUESTION = "Ann is 31, and likes red."
ENDLESS = " ".join(map(str, range(900)))


class Colour(Enum):
    RED, BLUE = "red", "deep blue"


class Pet(BaseModel):
    colour: Colour
    legs: int = Field(ge=0, le=8)


class Odd(BaseModel):
    double: str = Field(json_schema_extra={"pattern": r"(.)\1"})


def giving(**outputs):
    fields = {name: (kind, dspy.OutputField()) for name, kind in outputs.items()}
    return dspy.Signature({"q": (str, dspy.InputField())} | fields)


def grammars(server):
    kinds = ("regex", "json_schema", "structural_tag")
    return [next(filter(None, map(ask.sampling.get, kinds)), None) for ask in server.asks]


def draft_only(signature, **options):
    return RRSModule(signature, **{"budget": 400, "when": "unsure", "min_confidence": 0} | options)


@pytest.mark.parametrize("kind", [ODD, ODD | None, Colour, Colour | Literal[3], Literal[1, 10], Literal["a", "A"]])
@pytest.mark.parametrize("beside", [{}, {"n": int | None}], ids=["alone", "tagged"])
def test_every_choice_matches_the_regex_and_reads_as_a_value_of_its_own(kind, beside):
    form = format_for(giving(out=kind, **beside).output_fields)
    output, _, close = form.places[0]
    assert all(re.fullmatch(output.pattern, choice) for choice in output.choices)
    assert len({form.read(form.lead + choice + close)["out"] for choice in output.choices}) == len(output.choices) > 1


def test_a_draft_carries_its_grammar_and_is_one_request(scripted):
    server = scripted(by_phase("She said so. <why>Her words.</why><ages>[31]</ages>"))
    assert draft_only(giving(why=str, ages=list[int]))(q="q").ages == [31]
    (tag,) = grammars(server)
    assert json.loads(tag)["format"]["triggers"] == ["<why>", "<ages>"] and '"items": {"type": "integer"}' in tag


def test_a_grammar_holds_no_format_or_wide_limit_which_would_turn_a_value_into_another():
    class Stay(BaseModel):
        start: datetime
        rate: int = Field(ge=0, le=150)
        share: float = Field(ge=0, le=1, multiple_of=0.25)
        stars: int = Field(ge=1, le=5)

    (place,) = format_for(giving(stay=Stay).output_fields).places
    held = {name: set(schema) - {"title"} for name, schema in json.loads(place.slot.schema)["properties"].items()}
    assert held["rate"] == held["share"] == {"type"} and held["stars"] == {"type", "minimum", "maximum"}
    assert held["start"] == {"type", "pattern"}


@pytest.mark.parametrize("text", ["2026-06-10", '"2026-06-10"', "10 June 2026", "June 10, 2026", "null"])
def test_a_lone_date_may_be_spelt_as_the_model_likes(text):
    (place,) = format_for(giving(day=date | None).output_fields).places
    assert re.fullmatch(place.slot.pattern, text)
    assert place.output.read(text) == (None if text == "null" else date(2026, 6, 10))


def test_thinking_is_free_of_the_grammar(scripted, thinking_model):
    reply = "I need an <out> tag.</think>\n\n<out>red</out><n>1</n>"
    server = scripted(lambda ask: ask.rest_of(reply), model=thinking_model)
    result = draft_only(giving(out=Colour, n=int))(q="q")
    assert result.out is Colour.RED and not result.reflection.notes
    assert list(map(bool, grammars(server))) == [False, True] and server.asks[1].prompt.endswith("tag.</think>")


@pytest.mark.parametrize("outputs", [{"answer": str}, {"a": str, "b": str}, {"code": dspy.Code}])
def test_text_is_forced_in_one_request_without_a_constraint(scripted, outputs):
    server = scripted(by_phase("Hm."))
    steps = draft_only(giving(**outputs))(q="q").reflection.steps
    assert [step.forced for step in steps if step.phase == "initial"] == [False, True] and not any(grammars(server))


def test_a_number_in_a_box_is_free_at_first_and_then_asked_for_again(scripted):
    server = scripted(by_phase("\\boxed{12 + 30}", forced="{-42}"))
    assert draft_only(giving(n=int))(q="q").n == -42
    free, pattern = grammars(server)
    assert free is None and re.fullmatch(pattern, "{-1,250}") and not re.fullmatch(pattern, "{1.5}")


@pytest.mark.parametrize("engine", ["litellm", "litellm-chat"])
def test_an_engine_that_cannot_constrain_forces_in_one_request(scripted, engine):
    lead = "<n>" if engine == "litellm-chat" else ""
    server = scripted(by_phase("Hm.", forced=f"{lead}2</n><out>red</out>"), lm={"engine": engine})
    assert draft_only(giving(n=int, out=Colour))(q="q").out is Colour.RED
    assert len(server.phase("initial", forced=True)) == 1 and not any(grammars(server))


def test_a_chat_is_told_why_it_is_asked_again(scripted):
    server = scripted(
        by_phase('<n>{"count": 3 * 12}</n>', forced='<n>{"count": 36}</n>'), lm={"engine": "litellm-chat"}
    )
    assert draft_only(giving(n=dict[str, int]))(q="q").n == {"count": 36}
    assert "`n`: Input should be JSON" in server.asks[1].prompt


def test_vllm_is_sent_each_outputs_constraint():
    replies = ["She said so.\n<out> wrong", ">red</out>", "[31]"]
    with Scripted(lambda ask: replies.pop(0)) as server:
        server.is_sglang, server.card = False, {"owned_by": "vllm"}
        result = draft_only(giving(out=Colour, ages=list[int]))(q="q", lm=connect(url=server.url))
    assert (result.out, result.ages) == (Colour.RED, [31]) and not result.reflection.notes
    free, choice, ages = (ask.body.get("structured_outputs") for ask in server.asks)
    assert free is None and re.fullmatch(choice["regex"], ">deep blue</out>")
    assert ages == {"json": {"items": {"type": "integer"}, "type": "array"}}


def test_each_output_is_forced_under_its_own_constraint(scripted):
    replies = ["Hm.", "Because.</why> And more.", ">red</out>", ">12</n>", '{"colour": "red", "legs": 4}']
    server = scripted(lambda ask: replies.pop(0) if replies else "Verdict: correct")
    result = RRSModule(giving(why=str, out=Colour, n=int, pet=Pet))(q="q")
    assert (result.why, result.out, result.n, result.pet) == ("Because.", Colour.RED, 12, Pet(colour="red", legs=4))
    _, text, choice, number, pet, critique = grammars(server)
    assert text is critique is None and json.loads(pet) == Pet.model_json_schema() | {"additionalProperties": False}
    assert re.fullmatch(choice, ">red</out>") and re.fullmatch(number, ">-12</n>")
    written = '<why>Because.</why>\n<out>red</out>\n<n>12</n>\n<pet>{"colour": "red", "legs": 4}</pet>'
    assert written in server.phase("critique")[0].prompt


def test_only_the_unreadable_output_is_asked_for_again(scripted):
    replies = ["<why>Three dozen.</why><counts>[3 * 12]</counts>", "[36]"]
    server = scripted(lambda ask: replies.pop(0))
    result = draft_only(giving(why=str, counts=list[int]))(q="q")
    assert (result.why, result.counts, len(server.asks)) == ("Three dozen.", [36], 2)


def test_a_kept_output_passes_its_validators_once(scripted):
    cents = Annotated[int, AfterValidator(lambda dollars: 100 * dollars)]
    replies = ["<prices>[5]</prices><n>3 * 4</n>", ">12</n>"]
    scripted(lambda ask: replies.pop(0))
    assert draft_only(giving(prices=list[cents], n=int))(q="q").prices == [500]


def test_half_a_text_is_no_answer(scripted):
    scripted(lambda ask: ">red</out>" if ask.sampling.get("regex") else ENDLESS)
    result = draft_only(giving(why=str, out=Colour))(q="q")
    assert result.why is None and result.reflection.tokens <= 400
    assert "the output `why` was cut off" in result.reflection.notes


def test_a_forced_text_that_runs_on_is_asked_for_in_brief(scripted):
    def script(ask):
        if ask.sampling.get("json_schema"):
            return '{"why": "She said so."}'
        return ">red</out>" if ask.sampling.get("regex") else ENDLESS

    server = scripted(script)
    result = draft_only(giving(why=str, out=Colour))(q="q")
    assert (result.why, result.out) == ("She said so.", Colour.RED) and result.reflection.tokens <= 400
    assert "the output `why` was asked for in brief, to fit the budget" in result.reflection.notes
    assert server.asks[-1].prompt.endswith("<why>She said so.</why>\n<out")


def test_an_answer_that_goes_in_circles_is_not_given_the_reserve(scripted):
    circles = "".join(f"[{n}] The very same sentence comes here again.\n" for n in range(99))
    scripted(by_phase(f"<email>{circles}", forced="Hello.</email>"))
    assert draft_only(giving(email=str))(q="q").email == "Hello."


def test_half_a_text_does_not_replace_a_whole_one(scripted):
    scripted(by_phase(f"<why>Whole.</why><out>red</out> {ENDLESS}", forced=ENDLESS))
    assert draft_only(giving(why=str, out=Colour))(q="q").why == "Whole."


def test_a_constraint_is_part_of_the_requests_key(scripted):
    client = Client(scripted().lm)
    request = client.prompt(Transcript((Message("user", "q"),))), Position("initial", 0, 0, 1), 8, ()
    constraints = [None, Constraint("a|b"), Constraint("a|c"), Constraint(schema="{}")]
    constraints += [Constraint(slots=(Slot("<a>", "</a>", pattern),)) for pattern in "12"]
    assert len({client.key(*request, constraint) for constraint in constraints}) == 6


def test_a_server_without_grammars_is_sent_none(scripted, monkeypatch):
    describe = Server.describe
    monkeypatch.setattr(Server, "describe", lambda *given: describe(*given) | {"grammar_backend": "none"})
    server = scripted(by_phase("Hm.", forced="red}"))
    assert draft_only(giving(out=Colour))(q="q").out is Colour.RED and not any(grammars(server))


def cut_short(signature):
    """The draft ends after a few tokens, so that its answer has to be forced."""
    module = RRSModule(signature, budget=400, cycle="critique-only")
    module.initial.update_config(max_tokens=32)
    module.critique.update_config(max_tokens=1)
    return module


@pytest.mark.parametrize(
    "outputs",
    [{"out": ODD}, {"out": Pet}, {"n": Literal[30, 31], "out": Colour, "sure": bool}],
    ids=["literal", "model", "three"],
)
def test_real_sglang_obeys_and_keeps_its_cache(sglang_url, outputs):
    result = cut_short(giving(**outputs))(q=QUESTION, lm=connect(url=sglang_url, temperature=0))
    steps = result.reflection.steps
    assert result.out is not None and sum(step.forced for step in steps) == len(outputs)
    assert all(step.cached_tokens >= step.reusable_tokens for step in steps[1:])


def test_real_sglang_refuses_a_schema_once_and_the_answer_is_still_forced(sglang_url, caplog):
    lm = connect(url=sglang_url, temperature=0)
    with caplog.at_level(logging.WARNING, "rrs_program"):
        for is_first in (True, False):
            caplog.clear()
            steps = cut_short(giving(out=Odd))(q=QUESTION, lm=lm).reflection.steps
            assert steps[1].forced and steps[1].text
            assert ("its grammar was refused" in caplog.text) == is_first


def test_the_frontend_constrains_choices_and_sends_no_schema(sglang_url):
    import sglang as sgl

    def run(signature):
        program = cut_short(signature).to_sglang()
        return program.run(q=QUESTION, temperature=0, backend=sgl.RuntimeEndpoint(sglang_url))

    state = run(giving(out=ODD, n=int))
    assert state["out"] in ODD.__args__ and isinstance(state["n"], int)
    assert run(giving(out=Pet))["reflection"].steps[1].forced
