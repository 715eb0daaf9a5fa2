"""A draft that stops thinking once a probe is sure."""

import json

import dspy
import pytest

from experiments.early_exit import replay
from rrs_program import RRSModule
from rrs_program.strategies.auto import EXIT_AT

THOUGHT = "It may be 5, by a first guess. Wait, it is 6. Wait, is it? Wait, yes.\n</think>\nWait for it: \\boxed{8}"
ALONE = {"when": "unsure", "min_confidence": 0.01}


def thinking(scripted, model, sure_of, **options):
    def script(ask):
        if ask.forced:
            return "{" * ask.prompt.endswith("boxed") + ("6}\nMore." if "it is 6" in ask.prompt else "5}\nMore.")
        return ask.rest_of(THOUGHT) if ask.phase == "initial" else "\\boxed{6}"

    server = scripted(script, model=model, **options)
    server.logprob = lambda ask, token: -1.0 if ask.forced and token.isdigit() and token != sure_of else 0.0
    return server


def test_the_first_sure_probe_ends_the_draft(scripted, thinking_model):
    server = thinking(scripted, thinking_model, "6")
    found = RRSModule(exit_at=0.999, **ALONE)(problem="Which?").reflection
    assert (found.answer, found.draft_cut_off) == ("6", False) and "stopped thinking early" in found.notes[0]
    assert [ask.forced for ask in server.asks] == [False, True, False, True]
    first, probe, second, _ = (ask.body["input_ids"] for ask in server.asks)
    assert second == first + server.asks[0].output_ids == probe[: len(second)]  # The probe leaves no trace.
    assert server.asks[1].sampling["temperature"] == 0
    assert found.tokens == sum(len(ask.output_ids) for ask in server.asks)


@pytest.mark.parametrize("written", ["{6}\n\n", "{6} miles\n\n", "{6}.", "{\\frac{12}{2}}\n\n"])
def test_doubt_about_what_follows_the_answer_is_no_doubt_about_it(scripted, thinking_model, written):
    server = scripted(lambda ask: written if ask.forced else ask.rest_of(THOUGHT), model=thinking_model)
    is_sure = {"{", "6", "{\\", "frac", "1", "2", "}{"}
    server.logprob = lambda ask, token: 0.0 if token in is_sure else -0.5
    found = RRSModule(exit_at=0.999, **ALONE)(problem="Which?").reflection
    assert "stopped thinking early" in found.notes[0] and len(server.asks) == 2


def test_without_a_sure_probe_the_draft_is_whole_and_its_reply_is_not_probed(scripted, thinking_model):
    server = thinking(scripted, thinking_model, None)
    found = RRSModule(exit_at=0.999)(problem="Which?").reflection
    assert found.initial_answer == "8" and len(server.phase("initial", forced=True)) == 3
    assert THOUGHT in server.phase("critique")[0].prompt


def test_a_listener_hears_the_thinking_and_no_probe(scripted, thinking_model):
    thinking(scripted, thinking_model, None)
    module = RRSModule(exit_at=0.999, **ALONE)
    listener = dspy.streaming.StreamListener("draft", module.initial, "initial")
    stream = dspy.streamify(module, stream_listeners=[listener], async_streaming=False)(problem="Which?")
    assert "".join(item.chunk for item in stream if isinstance(item, dspy.streaming.StreamResponse)) == THOUGHT


def test_the_critic_reads_the_shortened_draft(scripted, thinking_model):
    server = thinking(scripted, thinking_model, "6")
    RRSModule(exit_at=0.999)(problem="Which?")
    prompt = server.phase("critique")[0].prompt
    assert "it is 6. Wait\n</think>\n\n**Final Answer:** \\boxed{6}" in prompt and "\\boxed{5}" not in prompt


def test_a_model_that_does_not_think_gets_the_usual_request(scripted):
    server = scripted(lm={"seed": 1})
    RRSModule(exit_at=0.999, **ALONE)(problem="Which?")
    RRSModule(**ALONE)(problem="Which?")
    assert server.asks[0].body == server.asks[1].body


@pytest.mark.parametrize("budget", range(16, 80, 7))
def test_probes_count_against_the_budget(scripted, thinking_model, budget):
    thinking(scripted, thinking_model, None)
    found = RRSModule(exit_at=0.999, whole_draft=True, budget=budget)(problem="Which?").reflection
    assert found.tokens <= budget and found.draft_answered


@pytest.mark.shared
def test_on_recorded_drafts_it_saves_tokens_and_loses_little(shared):
    figures = replay([json.loads(line) for line in (shared / "confidence.jsonl").read_bytes().splitlines()], EXIT_AT)
    (one, one_tokens), (early, early_tokens), (vote, vote_tokens), (joined, joined_tokens) = figures.values()
    assert one - early < 0.5 and early_tokens < 0.7 * one_tokens
    assert vote - joined < 0.2 and joined_tokens < 0.55 * vote_tokens
