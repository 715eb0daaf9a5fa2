"""The confidence of a result, and reflecting only on doubt."""

import math

import dspy
import pytest
from aiohttp import web

from experiments.servers import MODEL
from rrs_program import RRSModule, connect
from rrs_program.engines.servers.litellm import _logprobs
from rrs_program.search.confidence import UNKNOWN
from rrs_program.writing.probability import of_solution
from tests.scripted import by_phase

PROBLEM = "What is 12 plus 30?"


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
@pytest.mark.parametrize(("logprob", "requests"), [(-0.001, 1), (-0.7, 3)])
def test_only_an_unsure_draft_is_criticised(scripted, engine, logprob, requests):
    server = scripted(lm={"engine": engine})
    server.logprob = lambda ask, token: logprob if token == "1" else -0.001
    found = RRSModule(when="unsure")(problem=PROBLEM).reflection
    assert len(server.asks) == requests and (found.initial_confidence > 0.9) == (requests == 1)
    assert not any("logprob_start_len" in ask.body or ask.body.get("echo") for ask in server.asks)


def test_agreement_raises_it_and_disagreement_lowers_it(scripted):
    def confidence(*answers, **options):
        scripted(by_phase([f"Try {n}. \\boxed{{{answer}}}" for n, answer in enumerate(answers)], revise="\\boxed{1}"))
        return RRSModule(**options)(problem=PROBLEM).reflection.confidence

    alone = confidence(1, cycle="critique-only")
    assert confidence(1, 2, evidence="draft") < alone < confidence(1) < confidence(1, 1, evidence="draft")
    assert confidence(1, forks=3) == confidence(1)  # Revisions that repeat the draft are one witness.


def test_even_unlikely_attempts_gain_by_agreeing(scripted):
    scripted(by_phase(["One. \\boxed{1}", "Two. \\boxed{1}"])).logprob = lambda ask, token: -0.6
    found = RRSModule(evidence="draft")(problem=PROBLEM).reflection
    assert found.initial_confidence < found.confidence < 0.5


def test_a_chat_is_not_asked_unless_the_strategy_needs_it(scripted):
    server = scripted(lm={"engine": "litellm-chat"})
    found = RRSModule()(problem=PROBLEM).reflection
    assert found.confidence is None and found.notes == (UNKNOWN,)
    assert not any("logprobs" in ask.body for ask in server.asks)
    verified = RRSModule(verifier=lambda inputs, prediction: prediction.answer == "2")
    assert verified(problem=PROBLEM).reflection.confidence > 0.9


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
def test_a_server_that_refuses_them_is_asked_once(scripted, engine):
    def script(ask):
        if ask.body.get("logprobs") or ask.body.get("return_logprob"):
            return web.json_response({"error": {"message": "logprobs are not supported"}}, status=400)
        return by_phase()(ask)

    server = scripted(script, lm={"engine": engine})
    found = RRSModule(when="unsure")(problem=PROBLEM).reflection
    assert (found.answer, found.confidence, found.notes) == ("2", None, (UNKNOWN,)) and len(server.asks) == 4


def test_the_answers_own_tokens_weigh_most():
    tokens = [("4", -2.0), (" is", 0.0), (" {", 0.0), ("4", -0.5), ("2", -0.1), ("}", -1.0)]
    assert of_solution(tokens, "42") == pytest.approx(math.exp(-0.6) * math.exp(-0.5))
    assert of_solution(tokens, "elsewhere") == pytest.approx(math.exp(-0.6))
    assert of_solution((), "42") is None


def test_llama_cpps_shape_is_read():
    assert _logprobs({"content": [{"id": 7, "token": "a", "logprob": -1.0, "top_logprobs": []}]}) == (("a", -1.0),)


@pytest.mark.model
def test_real_engines_agree_on_it_and_keep_their_cache(sglang_url):
    lms = [connect(url=sglang_url, engine=engine, temperature=0) for engine in ("sglang", "litellm", "litellm-chat")]
    found = []
    for lm in [*lms, connect(MODEL, temperature=0, precision="float32")]:
        with dspy.context(lm=lm):
            module = RRSModule("problem -> answer", budget=60, when="unsure", min_confidence=1)
            module.initial.update_config(max_tokens=20)  # Longer texts part, as the engines round differently.
            found.append(module(problem=PROBLEM).reflection)
    sglang, text, chat, local = found
    assert 0 < sglang.initial_confidence < 1 and chat.initial_confidence is not None
    assert text.initial_confidence == pytest.approx(sglang.initial_confidence, abs=0.05)
    assert local.initial_confidence == pytest.approx(sglang.initial_confidence, abs=0.15)
    assert all(step.cached_tokens >= step.reusable_tokens > 0 for step in sglang.steps[1:] + local.steps[1:])
