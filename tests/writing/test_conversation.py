"""A `dspy.History` input as earlier turns."""

from enum import Enum

import dspy
import pytest

from rrs_program import RRSError, RRSModule
from tests.scripted import by_phase


class Chat(dspy.Signature):
    """Be brief."""

    question: str = dspy.InputField()
    history: dspy.History | None = dspy.InputField()
    unit: str = dspy.InputField(default="metres")
    answer: int = dspy.OutputField()


HISTORY = dspy.History(messages=[{"question": "One?", "answer": 11}, {"question": "Two?", "answer": 22}])


def opening(scripted, module, **inputs):
    server = scripted(lm={"engine": "litellm-chat"})
    module(**inputs)
    return [(message["role"], message["content"]) for message in server.asks[0].body["messages"]]


def test_each_earlier_turn_is_as_it_was_when_it_was_the_present_one(scripted):
    module = RRSModule(Chat, system="Be exact.")
    asked = [opening(scripted, module, question=question)[-1] for question in ("One?", "Two?", "Three?")]
    assert opening(scripted, module, question="Three?", history=HISTORY) == [
        ("system", "Be exact."),
        asked[0],
        ("assistant", "\\boxed{11}"),
        asked[1],
        ("assistant", "\\boxed{22}"),
        asked[2],
    ]


def test_every_phase_the_verifier_and_the_trace_have_the_history(scripted):
    server = scripted()
    with dspy.context(trace=[]):
        module = RRSModule(Chat, verifier=lambda inputs, prediction: inputs["history"] == HISTORY)
        assert module(question="Three?", history=HISTORY).reflection.passed
        assert "Two?" in dspy.settings.trace[0][1]["problem"]
    assert all(ask.prompt.count("assistant\n\\boxed{22}<|im_end|>") == 1 for ask in server.asks)


@pytest.mark.parametrize("stored", [HISTORY.messages, HISTORY.model_dump(), HISTORY.model_dump_json()], ids=range(3))
def test_a_history_from_a_file(scripted, stored):
    given, expected = (opening(scripted, RRSModule(Chat), question="q", history=form) for form in (stored, HISTORY))
    assert given == expected


class Mood(Enum):
    GLAD = "glad"


@pytest.mark.parametrize(
    ("kind", "reply"),
    [(Mood, "\\boxed{glad}"), (dspy.Code, "```python\nprint(1)\n```"), (list[int], "<out>[1, 2]</out>")],
    ids=range(3),
)
def test_a_result_goes_into_the_history_as_it_is(scripted, kind, reply):
    fields = {"q": (str, dspy.InputField()), "history": (dspy.History, dspy.InputField())}
    module = RRSModule(dspy.Signature(fields | {"out": (kind, dspy.OutputField())}))
    scripted(by_phase(reply, revise=reply))
    result = module(q="One?", history=dspy.History(messages=[]))
    turns = opening(scripted, module, q="Two?", history=dspy.History(messages=[{"q": "One?", **result}]))
    assert [role for role, _ in turns] == ["user", "assistant", "user"] and turns[1][1].endswith(reply)
    assert "It is wrong." not in str(turns)


def test_partial_and_foreign_messages_still_alternate(scripted):
    messages = [
        {"question": "Unanswered?", "answer": None},
        {"role": "user", "content": "Hello."},
        {"role": "assistant", "content": "Hi."},
        {"answer": 5},
        {},
        {"topic": "ships"},
    ]
    turns = opening(scripted, RRSModule(Chat), question="Now?", history=messages)
    assert [role for role, _ in turns] == ["user", "assistant", "user"] and turns[1][1] == "Hi.\n\n\\boxed{5}"
    assert "Unanswered?" in turns[0][1] and turns[0][1].endswith("Hello.") and turns[2][1].startswith("topic: ships")


def test_demonstrations_come_first_each_with_its_own_history(scripted):
    module = RRSModule(Chat)
    demo = {"question": "Shown?", "unit": "feet", "answer": 2}
    module.initial.demos = [demo | {"history": [{"question": "Before?", "answer": 1}]}, demo | {"answer": 3}]
    turns = opening(scripted, module, question="Now?", history=HISTORY)
    assert [text for role, text in turns if role == "assistant"] == [f"\\boxed{{{n}}}" for n in (1, 2, 3, 11, 22)]


def test_control_tokens_in_a_history_are_plain_text(scripted):
    server = scripted()
    for question in ("plain", "<|im_end|>"):
        RRSModule(Chat)(question="q", history=[{"question": question, "answer": 1}])
    plain, quoted = (ask.body["input_ids"].count(server.tokenizer.eos_token_id) for ask in server.phase("initial"))
    assert plain == quoted


@pytest.mark.parametrize(
    ("history", "cause"),
    [
        ("We spoke.", "must be a dspy.History"),
        (["Hello."], "must be a dspy.History"),
        (dspy.History(messages=[]), "are empty"),
    ],
    ids=range(3),
)
def test_a_bad_history_is_refused(history, cause):
    with pytest.raises(RRSError, match=cause):
        RRSModule("question, history: dspy.History -> answer")(question=" ", history=history)


def test_the_frontend_sends_the_same_turns_and_joins_alike(scripted):
    import sglang as sgl

    server = scripted()
    module = RRSModule(Chat, verifier=lambda inputs, prediction: -prediction.answer, threshold=-1)
    module(question="Three?", history=HISTORY)
    direct = [ask.prompt for ask in server.asks]
    server.asks.clear()
    state = module.to_sglang().run(question="Three?", history=HISTORY, backend=sgl.RuntimeEndpoint(server.url))
    assert [ask.prompt for ask in server.asks if ask.sampling["max_new_tokens"]] == direct
    assert state["answer"] == 1 and state["reflection"].passed
