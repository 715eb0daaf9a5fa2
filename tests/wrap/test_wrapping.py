"""`with_reflection` on pipelines."""

import asyncio
import json
import threading
from datetime import datetime
from pathlib import Path
from typing import Any, Literal

import dspy
import pydantic
import pytest
from dspy.utils.exceptions import AdapterParseError

from rrs_program import RRSError, RRSModule, RulesBroken, rules, with_reflection
from rrs_program.wrap import Reflective
from tests.scripted import plain_lm
from tests.wrap.programs import REPAIR, Rag, in_order, last_turn, rag, tags

SHORT = [rules.max_words(2)]


def wrapped_names(program):
    return [name for name, part in program.named_sub_modules(Reflective)]


@pytest.mark.parametrize("adapter", [None, dspy.ChatAdapter(), dspy.JSONAdapter()])
def test_a_draft_that_holds_is_the_plain_predictors_own_request(scripted, adapter):
    replies = {
        type(None): tags(plan="p", answer="Paris"),
        dspy.ChatAdapter: "[[ ## plan ## ]]\np\n\n[[ ## answer ## ]]\nParis\n\n[[ ## completed ## ]]",
        dspy.JSONAdapter: '{"plan": "p", "answer": "Paris"}',
    }
    server = scripted(lambda ask: replies[type(adapter)], lm={"seed": 1})
    plain = dspy.ChainOfThought(dspy.Signature("question -> answer", "Be exact."), temperature=0.3, max_tokens=77)
    plain.predict.demos = [dspy.Example(question="Of Peru?", reasoning="Known.", answer="Lima")]
    with dspy.context(adapter=adapter):
        before = plain(question="Of France?")
        after = with_reflection(plain, rules=SHORT)(question="Of France?")
    assert len(server.asks) == 2 and server.asks[0].body == server.asks[1].body
    assert after.toDict() == before.toDict() and after.reasoning == "p"
    assert after.reflection.tokens == len(server.asks[1].output_ids) and after.reflection.passed


@pytest.mark.parametrize("is_async", [False, True])
def test_a_broken_rule_is_repaired_on_the_cached_prompt(scripted, is_async):
    server, program = scripted(rag()), Rag()
    better = with_reflection(program, only=["respond"], rules=SHORT)
    result = asyncio.run(better.acall(question="q")) if is_async else better(question="q")
    assert (result.answer, result.reasoning, list(result.keys())) == ("Paris", "Be brief.", ["reasoning", "answer"])
    assert result.reflection.initial_answer["answer"] == "far too many words here"
    _, draft, repair = server.asks
    assert repair.prompt.partition(REPAIR)[0] == draft.prompt.rpartition("Output format")[0]
    assert "far too many" not in repair.prompt
    assert wrapped_names(program) == [] and program(question="q").answer == "far too many words here"


@pytest.mark.parametrize(
    ("adapter", "spell"),
    [
        (dspy.ChatAdapter(), "[[ ## answer ## ]]\n{}\n\n[[ ## completed ## ]]".format),
        (dspy.JSONAdapter(), lambda text: json.dumps({"answer": text})),
        (dspy.XMLAdapter(), lambda text: tags(answer=text)),
    ],
)
@pytest.mark.parametrize("by_chat", [False, True])
def test_a_repair_is_asked_for_and_read_by_the_users_adapter(scripted, adapter, spell, by_chat):
    server = scripted(lambda ask: spell("Paris" if REPAIR in ask.prompt else "one two three"))
    with dspy.context(adapter=adapter, lm=plain_lm(server) if by_chat else server.lm):
        assert with_reflection(dspy.Predict("question -> answer"), rules=SHORT)(question="q").answer == "Paris"


def test_the_cycle_goes_on_from_the_predictors_own_prompt_and_reply(scripted):
    server = scripted(rag())
    result = with_reflection(Rag(), "respond", when="always")(question="q")
    _, draft, critique, revision = server.asks
    assert (result.answer, result.reasoning) == ("Lyon", "Think again.")
    assert critique.prompt.startswith(draft.prompt + tags(plan="Look it up.", answer="far too many words here"))
    assert revision.prompt.startswith(critique.prompt)


def test_with_no_rule_only_an_unreadable_draft_is_mended(scripted):
    class Order(pydantic.BaseModel):
        count: int = pydantic.Field(gt=0)

    class Take(dspy.Signature):
        text: str = dspy.InputField()
        order: Order = dspy.OutputField()
        size: Literal["S", "L"] = dspy.OutputField()

    server = scripted(lambda ask: tags(order=tags(count=3 if REPAIR in ask.prompt else 0), size="L"))
    with pytest.raises(AdapterParseError):
        dspy.Predict(Take)(text="three large")
    result = with_reflection(dspy.Predict(Take))(text="three large")
    assert (result.order, result.size) == (Order(count=3), "L")
    assert "greater than 0" in last_turn(server.asks[-1])


def test_what_cannot_be_mended_raises_as_before_or_as_a_broken_rule(scripted):
    scripted(lambda ask: "nonsense")
    with pytest.raises(AdapterParseError):
        with_reflection(dspy.Predict("question -> count: int"))(question="q")
    scripted(rag(repair="still far too many"))
    with pytest.raises(RulesBroken, match="max_words"):
        with_reflection(Rag(), "respond", rules=SHORT)(question="q")
    best = with_reflection(Rag(), "respond", rules=SHORT, on_fail="best")(question="q")
    assert best.answer == "far too many words here" and best.reflection.passed is False


def test_only_the_output_at_fault_is_written_again(scripted):
    server = scripted(in_order(tags(title="Kept", body="one two three"), tags(title="Other", body="one")))
    result = with_reflection(dspy.Predict("topic -> title, body"), rules=[rules.max_words(2, on="body")])(topic="t")
    assert (result.title, result.body) == ("Kept", "one")
    assert "{title}" not in last_turn(server.asks[1])


@pytest.mark.parametrize(
    ("adapter", "draft", "rest", "end"),
    [
        (dspy.XMLAdapter(), tags(text="We delve in.", words=3), " look in.\n</text>", "\n<words>3</words>"),
        (
            dspy.ChatAdapter(),
            "[[ ## text ## ]]\nWe delve in.\n\n[[ ## words ## ]]\n3",
            " look in.\n\n[[ ## ",
            "words ## ]]\n3",
        ),
    ],
)
def test_a_barred_word_is_rewound(scripted, adapter, draft, rest, end):
    server = scripted(in_order(draft, " look", rest.removeprefix(" look"), end))
    with dspy.context(adapter=adapter):
        result = with_reflection(dspy.Predict("topic -> text, words: int"), rules=[rules.excludes("delve")])(topic="t")
    assert (result.text, result.words) == ("We look in.", 3)
    assert server.asks[1].prompt.endswith("\nWe")


def test_each_predictor_keeps_its_model_and_a_critic_may_be_another(scripted):
    own, critic, configured = scripted(rag()), scripted(rag()), scripted(rag())
    program = Rag()
    program.respond.set_lm(own.lm)
    program.respond.predict.config = {"temperature": 0.25}
    with_reflection(program, "respond", when="always", critic_lm=critic.lm)(question="q")
    assert [ask.phase for ask in own.asks] == ["initial", "revise"]
    assert {ask.sampling["temperature"] for ask in own.asks} == {0.25}
    assert ([ask.phase for ask in critic.asks], len(configured.asks)) == (["critique"], 1)


def test_names_and_their_own_options():
    class Outer(dspy.Module):
        def __init__(self):
            self.rag = Rag()
            self.rag._compiled = True
            self.stages = {"sum": dspy.Predict("text -> summary")}
            self.same = [self.stages["sum"]]
            self.own = RRSModule()
            self.index = threading.Lock()

    program = Outer()
    assert len(wrapped_names(with_reflection(program))) == 3
    better = with_reflection(program, {"rag": {"budget": 99}, "rag.respond": {"budget": 55}, "same[0]": SHORT})
    assert (better.rag.search.rrs.settings.budget, better.rag.respond.predict.rrs.settings.budget) == (99, 55)
    assert better.same[0] is better.stages["sum"] and list(better.same[0].rrs.rules.rules) == ["max_words"]
    assert better.index is program.index
    assert [name for name, _ in better.named_predictors()] == [name for name, _ in program.named_predictors()]
    for name in ("stages['sum']", "stages[sum]", "stages"):
        assert len(wrapped_names(with_reflection(program, name))) == 1
    better.rag.search.demos.append("mine")
    assert program.rag.search.demos == []


@pytest.mark.parametrize(
    ("only", "options", "message"),
    [
        ("respnd", {}, "no predictor `respnd` to wrap: choose from search, respond.predict"),
        ("res", {}, "no predictor `res`"),
        ([], {}, "`only` takes the names"),
        (None, {"rule": SHORT}, "no option `rule`: choose from"),
        (None, {"system": "Hi"}, "takes no `system`"),
        (None, {"rules": [rules.max_words(2, on="anser")]}, "`anser` is not an output"),
        ({"search": {"budget": 1}}, {}, "search: budget=1"),
    ],
)
def test_refusals(only, options, message):
    with pytest.raises(RRSError, match=message):
        with_reflection(Rag(), only, **options)


def test_a_module_in_the_place_of_a_signature_is_pointed_to_with_reflection():
    for module in (Rag(), dspy.ReAct("question -> answer", []), dspy.Predict("a -> b")):
        with pytest.raises(RRSError, match="with_reflection"):
            RRSModule(module)


@pytest.mark.parametrize("rule", [rules.max_words(2, on="answer"), lambda _, given: len(given.answer.split()) < 3])
def test_a_shared_rule_holds_only_where_its_output_is(scripted, rule):
    server = scripted(rag())
    assert with_reflection(Rag(), rules=[rule])(question="q").answer == "Paris"
    assert len(server.asks) == 3


def test_state_files_load_in_both_directions(scripted, tmp_path):
    scripted(rag())
    plain = Rag()
    plain.respond.predict.demos = [dspy.Example(context="c", question="Of Peru?", reasoning="r", answer="Lima")]
    plain.respond.predict.signature = plain.respond.predict.signature.with_instructions("Tuned.")
    plain.save(tmp_path / "plain.json")
    better = with_reflection(Rag(), "respond", rules=SHORT, budget=321)
    better.load(tmp_path / "plain.json")
    assert better.respond.predict.signature.instructions == "Tuned." and better(question="q").answer == "Paris"

    better.save(tmp_path / "better.json")
    again = with_reflection(Rag(), "respond", when="always")
    again.load(tmp_path / "better.json")
    assert again.respond.predict.rrs.settings.budget == 321 and again(question="q").answer == "Paris"
    back = Rag()
    back.load(tmp_path / "better.json")
    assert back.respond.predict.demos[0]["answer"] == "Lima"

    better.save(tmp_path / "whole", save_program=True)
    assert dspy.load(str(tmp_path / "whole"), allow_pickle=True)(question="q").answer == "Paris"


def test_a_saved_function_is_asked_for_again(scripted, tmp_path):
    def is_short(inputs, prediction):
        return len(prediction.answer) < 9

    scripted(rag())
    with_reflection(Rag(), "respond", rules=[is_short]).save(tmp_path / "better.json")
    loaded = with_reflection(Rag(), "respond")
    loaded.load(tmp_path / "better.json")
    with pytest.raises(RRSError, match="the rule `is_short`"):
        loaded(question="q")


def test_a_subclass_keeps_its_forward_and_an_output_may_be_named_reflection(scripted):
    class Shouting(dspy.Predict):
        def forward(self, **inputs):
            dspy.Predict("question -> query")(**inputs)
            return dspy.Prediction(reflection=super().forward(**inputs).reflection.upper())

    def script(ask):
        if "`query`" in ask.prompt:
            return tags(query="a query that is long")
        return tags(reflection="short" if REPAIR in ask.prompt else "one two three")

    scripted(script)
    better = with_reflection(Shouting("question -> reflection"), rules=[lambda _, given: " " not in given.reflection])
    assert better(question="q").reflection == "SHORT"


@pytest.mark.parametrize(
    ("kind", "text"),
    [
        (dspy.Code["python"], "print(1)"),
        (Any, "7"),
        (dict[str, list[int]], '{"a": [1]}'),
        (tuple[int, str], '[1, "a"]'),
        (set[int], "[1]"),
        (int | str | None, "a"),
        (datetime, "2026-01-02T03:04:05"),
        (bytes, "abc"),
        (Path, "a/b"),
    ],
)
@pytest.mark.parametrize("options", [{}, {"when": "always"}])
def test_any_output_comes_back_as_it_did(scripted, kind, text, options):
    scripted(lambda ask: "Verdict: incorrect" if ask.phase == "critique" else tags(plan="p", value=text))
    plain = dspy.ChainOfThought(dspy.Signature({"given": dspy.InputField(), "value": (kind, dspy.OutputField())}))
    assert with_reflection(plain, **options)(given="").toDict() == plain(given="").toDict()


def test_several_completions_and_a_calls_own_arguments(scripted):
    server = scripted(lambda ask: tags(answer="one" if REPAIR in ask.prompt else "one two three"))
    better = with_reflection(dspy.Predict("question -> answer", n=2), rules=SHORT)
    result = better(question="q", demos=[dspy.Example(question="Shown", answer="a")], config={"temperature": 0.9})
    assert result.completions.answer == ["one", "one two three"]
    assert all("Shown" in ask.prompt and ask.sampling["temperature"] == 0.9 for ask in server.asks)


def test_a_thinking_models_draft_is_found_again_with_its_thought(scripted, thinking_model):
    reply = "Let me see.\n</think>\n\n" + tags(answer="Lyon")
    server = scripted(lambda ask: reply if ask.phase == "initial" else "Verdict: correct", model=thinking_model)
    assert with_reflection(dspy.Predict("question -> answer"), when="always")(question="q").answer == "Lyon"
    assert server.asks[1].prompt.startswith(server.asks[0].prompt + reply)


def test_a_later_prompt_that_does_not_fit_leaves_the_draft(scripted):
    scripted(lambda ask: tags(answer="a b c"), context=512)
    better = with_reflection(
        dspy.Predict("question -> answer"), rules=[lambda *_: (False, "no " * 900)], on_fail="best"
    )
    result = better(question="q")
    assert result.answer == "a b c" and "the context is full" in " ".join(result.reflection.notes)


def test_on_a_real_server_the_critique_finds_the_draft_cached(sglang_url):
    from rrs_program import connect

    better = with_reflection(dspy.Predict("question -> answer", max_tokens=12), when="always", budget=200)
    with dspy.context(lm=connect(url=sglang_url, temperature=0), adapter=Anything()):
        draft, critique, *_ = better(question="What is the capital of France?").reflection.steps
    assert critique.phase == "critique" and critique.cached_tokens >= draft.prompt_tokens


class Anything(dspy.ChatAdapter):
    """The small model follows no format."""

    def parse(self, signature, completion):
        return {"answer": completion}
