"""A stream that can be shown: a listener hears the answer that wins, and nothing else."""

import json

import dspy
import pytest
from aiohttp import web
from dspy.streaming import StatusMessage, StreamListener, StreamResponse

from rrs_program import RRSError, RRSModule, rules, with_reflection
from tests.scripted import by_phase
from tests.wrap.programs import Rag, in_order, rag, tags, turn


def heard(program, field, is_async=False, **inputs):
    """The chunks, the status messages and the prediction."""
    listeners = [field if isinstance(field, StreamListener) else StreamListener(field)]
    streamer = dspy.streamify(program, None, listeners, is_async_program=is_async, async_streaming=False)
    *items, result = streamer(**inputs)
    chunks = [item for item in items if isinstance(item, StreamResponse)]
    assert [chunk.is_last_chunk for chunk in chunks].count(True) == 1 and chunks[-1].is_last_chunk
    phases = [item.phase for item in items if isinstance(item, StatusMessage) and hasattr(item, "phase")]
    return "".join(chunk.chunk for chunk in chunks), phases, result


@pytest.mark.parametrize("is_async", [False, True])
def test_a_field_of_the_users_signature(scripted, is_async):
    scripted(by_phase(tags(email="Dear Ann"), "Verdict: incorrect", tags(email="Dear Ann,\n\n  thanks.")))
    text, phases, result = heard(RRSModule("topic -> email"), "email", is_async, topic="t")
    assert text == result.email == "Dear Ann,\n\n  thanks."
    assert phases == ["initial", "critique", "revise"]


@pytest.mark.parametrize("signature", ["problem -> answer", "problem -> total: int"])
@pytest.mark.parametrize("options", [{}, {"when": "unsure"}])
def test_the_answer_is_the_draft_where_that_wins(scripted, signature, options):
    scripted(by_phase("\\boxed{1}", revise="\\boxed{2}"))
    module = RRSModule(signature, verifier=lambda _, given: str(*given.values()) == "1", **options)
    assert heard(module, "answer", problem="p")[0] == "1"


def test_outputs_that_are_no_text_come_as_json(scripted):
    scripted(by_phase(tags(names='["é", "b"]', note="n"), "Verdict: correct"))
    assert json.loads(heard(RRSModule("text -> names: list[str], note"), "names", text="t")[0]) == ["é", "b"]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_wrapped_predictor(scripted, is_async):
    scripted(rag())
    better = with_reflection(Rag(), "respond", rules=[rules.max_words(2)])
    text, phases, result = heard(better, "answer", is_async, question="q")
    assert (text, result.answer, phases) == ("Paris", "Paris", ["initial", "repair"])
    assert heard(better, StreamListener("reasoning", better.respond.predict), is_async, question="q")[0] == "Be brief."
    assert heard(better, "query", is_async, question="q")[0] == "capitals"


def test_a_wrapped_agents_final_output(scripted):
    scripted(in_order(turn(("submit", {})), turn(("submit", {"answer": "Paris"}))))
    assert heard(with_reflection(dspy.ReAct("question -> answer", [])), "answer", question="q")[0] == "Paris"


def test_a_field_with_two_owners_is_refused():
    class Two(dspy.Module):
        def __init__(self):
            self.first = RRSModule("topic -> email")
            self.second = dspy.Predict("text -> email")

    with pytest.raises(RRSError, match="`email` is an output of first and second"):
        dspy.streamify(Two(), stream_listeners=[StreamListener("email")])


def breaking_off(text):
    meta = {"finish_reason": None, "prompt_tokens": 9, "completion_tokens": 4, "cached_tokens": 0}
    event = json.dumps({"text": text, "output_ids": [1, 2, 3, 4], "meta_info": meta})
    return web.Response(body=f"data: {event}\n\n", content_type="text/event-stream")


@pytest.mark.parametrize("wraps", [False, True])
def test_a_retried_request_leaves_nothing_of_its_first_try(scripted, no_backoff, wraps):
    scripted(in_order(breaking_off("<email>The total is 123"), tags(email="The total is 45 dollars")))
    checked = {"rules": [rules.max_words(9)]}
    program = with_reflection(dspy.Predict("t -> email"), **checked) if wraps else RRSModule("t -> email", **checked)
    text, _, result = heard(program, "email", t="t")
    assert text == result.email == "The total is 45 dollars"
