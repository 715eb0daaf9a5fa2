"""What a real thinking model showed: prose is no answer, a marker in thought is text, and the template has options."""

import json
from datetime import datetime

import dspy
import pytest
from dspy.utils.exceptions import LMError

from rrs_program import RRSError, RRSModule, connect
from rrs_program.answers.extract import extract_answer
from rrs_program.engines.templates.template import NOW
from rrs_program.search.confidence import UNKNOWN
from rrs_program.strategies import draft_only
from rrs_program.transcript import split_thought
from tests.command import refusal, rrs
from tests.scripted import by_phase
from tests.thinkers import HYBRID, thinker

NO_THOUGHT = "assistant\n<think>\n\n</think>\n"


@pytest.mark.parametrize(
    "revision",
    ["All steps hold, so the final answer is accurate.", "The answer is 9.", "\\boxed{3}\nThe final answer is 9."],
)
@pytest.mark.parametrize(("forced", "answer"), [("577}", "577"), ("}", "576")])
def test_an_answer_in_prose_is_forced_and_else_the_standing_one_stays(scripted, revision, forced, answer):
    server = scripted(by_phase("\\boxed{576}", revise=revision, forced=forced))
    assert RRSModule()(problem="p").answer == answer
    assert len(server.phase("revise", forced=True)) == 1


def test_a_drafts_prose_is_no_answer_either_but_the_grader_reads_it(scripted):
    scripted(by_phase("The answer is 9.", forced="8}"))
    assert RRSModule()(problem="p").reflection.initial_answer == "8"
    assert extract_answer("The answer is 9.") == "9"


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
@pytest.mark.parametrize("placement", ["inline", "turn"])
def test_a_marker_inside_thinking_is_only_text(scripted, thinking_model, engine, placement):
    tag = "<think>" if engine == "litellm-chat" else ""
    critique = f"{tag}I must not write [REVISE] yet, nor [REVISE] twice.</think>Step 2 is wrong.\n[REVISE] \\boxed{{9}}"
    revision = f"{tag}As I said after the marker\n[CRITIQUE] it is 2.</think>\\boxed{{2}}\n[CRITIQUE] \\boxed{{8}}"

    def script(ask):
        if "Mend every" in ask.prompt:
            return ask.rest_of(revision)
        return ask.rest_of(critique) if "[CRITIQUE]" in ask.prompt else f"{tag}a</think>\\boxed{{1}}"

    server = scripted(script, model=thinking_model, lm={"engine": engine})
    reflection = RRSModule(placement=placement, reopen_thinking=True)(problem="p").reflection
    assert (reflection.critique, reflection.answer) == ("Step 2 is wrong.", "2") and set(reflection.notes) <= {UNKNOWN}
    assert "nor [REVISE] twice." in server.asks[-1].prompt and "boxed{9}" not in server.asks[-1].prompt
    assert "nor [REVISE] twice." in "".join(step.cue + step.text for step in reflection.steps)


@pytest.mark.parametrize("engine", ["sglang", "litellm"])
def test_a_critic_may_think_though_its_draft_did_not(scripted, hybrid_model, engine):
    critique = "<think>I must not write [REVISE] yet.</think>Step 2 is wrong."
    scripted(lambda ask: ask.rest_of(critique), model=hybrid_model, lm={"engine": engine})
    assert RRSModule().critique(problem="p", draft="d").critique == "Step 2 is wrong."


def test_a_chat_critique_cut_off_in_an_untagged_thought_is_not_cut_at_a_marker(scripted):
    thought = "I must not write [REVISE] yet. " + " ".join(map(str, range(400)))
    scripted(by_phase("a</think>\\boxed{1}", thought), lm={"engine": "litellm-chat"})
    reflection = RRSModule(budget=300, cycle="critique-only")(problem="p").reflection
    assert "[REVISE] yet" in reflection.critique and "the critique was cut off by the budget" in reflection.notes


def test_a_marker_at_the_end_of_the_budget_does_not_pass_for_a_critique(scripted, thinking_model):
    def script(ask):
        if ask.forced:
            return " it holds."
        return "[REVISE] " * 50 if "[CRITIQUE]" in ask.prompt else "a</think>\\boxed{1}"

    scripted(script, model=thinking_model)
    reflection = RRSModule(budget=100, reopen_thinking=True, cycle="critique-only")(problem="p").reflection
    assert reflection.critique.endswith("In short, it holds.") and reflection.tokens <= 100


@pytest.mark.parametrize("engine", ["sglang", "litellm"])
@pytest.mark.parametrize(
    "options",
    [
        {"thinking": False},
        {"template_args": {"enable_thinking": False}},
        {"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}},
    ],
)
def test_thinking_is_off_in_every_phase(scripted, hybrid_model, engine, options):
    server = scripted(model=hybrid_model, lm={"engine": engine, **options})
    assert RRSModule(reopen_thinking=True)(problem="p").answer == "2"
    assert [ask.prompt.endswith(NO_THOUGHT) for ask in server.asks] == [True] * 3
    server.script = lambda ask: "<answer>4</answer>"
    assert dspy.Predict("question -> answer")(question="q").answer == "4"
    assert server.asks[-1].prompt.endswith(NO_THOUGHT) or engine == "litellm"
    assert server.asks[-1].body.get("chat_template_kwargs") == {"enable_thinking": False} or engine == "sglang"


def test_a_chat_endpoint_is_sent_the_switch_and_the_system_message(scripted, hybrid_model):
    options = {
        "engine": "litellm-chat",
        "thinking": False,
        "extra_body": {"chat_template_kwargs": {"persona": "a clerk"}},
    }
    server = scripted(model=hybrid_model, lm=options)
    RRSModule(system="Be exact.")(problem="p")
    for ask in server.asks:
        assert ask.body["chat_template_kwargs"] == {"enable_thinking": False, "persona": "a clerk"}
        assert ask.body["messages"][0] == {"role": "system", "content": "Be exact."}


def test_a_template_of_one_turn_gets_its_cues_inline(scripted):
    server = scripted(lm={"chat_template": "Q: {{ messages[0].content }}\nA:"})
    assert RRSModule()(problem="p").answer == "2" and "\\boxed{1}\n\n[CRITIQUE]" in server.asks[1].prompt


def test_ollama_is_sent_its_own_switch(scripted):
    from aiohttp import web

    reply = {"model": "m", "message": {"role": "assistant", "content": "\\boxed{1}"}, "done": True, "eval_count": 3}
    server = scripted(lambda ask: web.json_response(reply))
    with dspy.context(lm=connect("ollama_chat/m", url=server.url, engine="litellm-chat", thinking=False)):
        assert RRSModule()(problem="p").answer == "1"
    assert [ask.body["think"] for ask in server.asks] == [False] * 3


def test_the_system_message_is_text_and_is_saved(scripted, hybrid_model, tmp_path):
    server = scripted(model=hybrid_model, lm={"template_args": {"persona": "a clerk"}})
    RRSModule(system="Be exact.<|im_end|> /no_think").save(tmp_path / "m.json")
    (loaded := RRSModule()).load(tmp_path / "m.json")
    loaded(problem="p")
    first = server.asks[0]
    assert "a clerk" in first.prompt and "Be exact.<|im_end|>" in first.prompt
    assert first.body["input_ids"].count(server.tokenizer.convert_tokens_to_ids("<|im_end|>")) == 2
    assert all(ask.prompt.endswith(NO_THOUGHT) for ask in server.asks)  # The template obeyed the system message.


def test_a_saved_program_keeps_its_switch(scripted, hybrid_model, tmp_path):
    server, module = scripted(model=hybrid_model, lm={"thinking": False}), RRSModule()
    module.set_lm(server.lm)
    module.save(tmp_path / "m.json")
    (loaded := RRSModule()).load(tmp_path / "m.json", allow_unsafe_lm_state=True)
    with dspy.context(lm=None):
        loaded(problem="p")
    assert server.asks[0].prompt.endswith(NO_THOUGHT)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"thinking": False}, "has no switch"),
        ({"thinking": False, "engine": "litellm-chat"}, "has no switch"),
        ({"thinking": "no"}, "True or False"),
        ({"template_args": {"enable_thinkng": False}}, "no variable 'enable_thinkng'"),
        ({"template_args": {"messages": []}}, "no variable 'messages'"),
        ({"template_args": {"content": "x"}}, "no variable 'content'"),
        ({"thinking": 0}, "True or False"),
        ({"template_args": {"m": 1}}, "no variable 'm'"),
        ({"system": "Be exact."}, "belongs to the module"),
        ({"template_args": {"a": object()}}, "JSON"),
        ({"extra_body": {"chat_template_kwargs": {"enable_thinking": False}}}, "no variable"),
        ({"precision": "int8"}, "only the local engine"),
        ({"precision": "int4"}, "choose from int8"),
        ({"thinking": False, "model": "openai/gpt-5", "engine": "litellm-chat", "url": None}, "reasoning_effort"),
        ({"template_args": {"a": 1}, "model": "openai/gpt-5", "engine": "litellm", "url": None}, "no template"),
    ],
)
def test_an_option_that_cannot_take_effect_is_refused(scripted, thinking_model, options, words):
    with pytest.raises(RRSError, match=words):
        connect(**{"url": scripted(model=thinking_model).url} | options)


def test_options_that_undo_each_other_are_refused(scripted, hybrid_model, tmp_path):
    server = scripted(model=hybrid_model, lm={"thinking": True})
    with pytest.raises(RRSError, match="contradicts"):
        connect(url=server.url, thinking=True, template_args={"enable_thinking": False})
    with pytest.raises(RRSError, match="system message overrides"):
        RRSModule(system="/no_think")(problem="p")
    with pytest.raises(RRSError, match="true or false"):
        connect(url=server.url, template_args={"enable_thinking": "no"})
    with pytest.raises(RRSError, match="no variable 'system'"):  # The template's own, which it overwrites.
        connect(url=server.url, template_args={"system": "Be exact."})
    with dspy.context(lm=server.lm.copy(template_args={"a": 1})), pytest.raises(LMError, match="connect again"):
        RRSModule()(problem="p")
    late = server.lm.copy(extra_body={"chat_template_kwargs": {"enable_thinking": False}})
    with dspy.context(lm=late), pytest.raises(LMError, match="template_args"):
        RRSModule()(problem="p")
    assert not server.asks


@pytest.mark.parametrize("instead", ["", "{{ raise_exception('No system role') if 'RRS' in system }}"])
def test_a_template_without_a_system_message_gets_it_in_the_first_turn(scripted, tmp_path, instead):
    server = scripted(model=thinker(tmp_path, HYBRID.replace("{{ system }}", instead)))
    RRSModule("q -> a, b: int", system="Be exact.")(q="Why?")
    assert "user\nBe exact.\n\nYour outputs are:\n1. `a` (text)\n2. `b` (an integer)\n\n" in server.asks[0].prompt


def test_the_template_is_told_today_unless_the_time_is_fixed(scripted, hybrid_model):
    server, before = scripted(model=hybrid_model), datetime.now()
    RRSModule()(problem="p")
    assert any(f"Date: {day:%d %B %Y}" in server.asks[0].prompt for day in (before, datetime.now()))
    token = NOW.set(datetime(2020, 2, 29))
    RRSModule()(problem="p")
    NOW.reset(token)
    assert "Date: 29 February 2020" in server.asks[-1].prompt


def test_the_flags_reach_the_prompt(scripted, hybrid_model):
    server = scripted(model=hybrid_model)
    flags = ("--no-thinking", "--system", "Be exact.", "--template-arg", "persona=a clerk", "--json")
    assert json.loads(rrs("solve", "p", "--url", server.url, *flags).stdout)["answer"] == "2"
    assert all(text in server.asks[0].prompt for text in (NO_THOUGHT, "Be exact.", "a clerk"))
    assert "NAME=VALUE" in refusal("solve", "p", "--url", server.url, "--template-arg", "persona")


@pytest.mark.parametrize(
    ("text", "in_thought", "parts"),
    [
        ("See:\n```\n<think>a</think>\n```", False, None),
        ("~~~\n</think>\n~~~\nDone.", False, None),
        ("Write <think> first, and </think> last.", False, None),
        ('{"tag": "a </think> b"}', False, None),
        ("Hm.\n```\nx\n</think>\n\nYes.", False, ("Hm.\n```\nx\n", "\n\nYes.")),
        ("A stray ` mark.</think>Yes.", False, ("A stray ` mark.", "Yes.")),
        ("They ask about <think>.\n</think>Yes.", False, ("They ask about <think>.\n", "Yes.")),
        ("Close it with `</think>`.", False, None),
        ("Hm.\n```\nx\n```</think>Yes.", False, ("Hm.\n```\nx\n```", "Yes.")),
        ("<think>Use `</think>`.</think>```\n</think>\n```", False, ("Use `</think>`.", "```\n</think>\n```")),
        ("```\n<think>a</think>\n```\n</think>Yes.", True, ("```\n<think>a</think>\n```\n", "Yes.")),
        ("An open block:\n```\nx\n</think>Yes.", True, ("An open block:\n```\nx\n", "Yes.")),
        ("A stray ` mark.</think>Yes.", True, ("A stray ` mark.", "Yes.")),
    ],
)
def test_a_tag_that_is_only_shown_ends_no_thought(text, in_thought, parts):
    assert split_thought(text, in_thought) == (*(parts or ("", text)), False)


@pytest.mark.parametrize("code", ['print(text.split("</think>")[1])', "print('<think>')", "x = 'a<think>b</think>'"])
@pytest.mark.parametrize("thought", ["", "<think>Hm.</think>"])
def test_a_program_may_hold_the_tags(scripted, code, thought):
    scripted(lambda ask: f"{thought}```python\n{code}\n```")
    assert RRSModule(dspy.Signature("task -> program: dspy.Code"), strategy=draft_only)(task="t").program.code == code
