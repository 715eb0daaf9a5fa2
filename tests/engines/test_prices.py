"""Cost in money: the user's prices, litellm's table, and what a result says."""

import copy
import json
import pickle
import subprocess
import sys

import dspy
import pytest

from rrs_program import RRSModule, connect, evaluate, priced
from rrs_program.engines.prices import cost_of
from rrs_program.errors import InputError
from rrs_program.writing.replay import Replay


def at(prices, steps):
    return sum(step.prompt_tokens * prices[0] + step.completion_tokens * prices[1] for step in steps) / 1e6


@pytest.mark.parametrize(
    ("prices", "cached", "dollars"),
    [
        ((2, 10, 0.5), 400_000, 1.2 + 0.2 + 5),
        ((2, 10), 400_000, 2 + 5),
        ([2, 10, 0], 400_000, 1.2 + 5),
        ((2, 10, 0.5), None, 2 + 5),
        ((2, 10, 0.5), 3_000_000, 0.5 + 5),
        ((0, 0), 400_000, 0),
    ],
)
def test_the_users_prices_come_before_the_table(prices, cached, dollars):
    lm = priced(dspy.LM("openai/gpt-4o-mini"), prices)
    assert cost_of(lm, 1_000_000, cached, 500_000) == pytest.approx(dollars)


@pytest.mark.parametrize(
    "model",
    [
        "openai/gpt-4o-mini",
        "gpt-4o-mini",
        "anthropic/claude-sonnet-4-5",
        "deepseek/deepseek-reasoner",
        "gemini/gemini-2.5-pro",
        "vertex_ai/gemini-2.5-pro",
        "bedrock/us.anthropic.claude-sonnet-4-5-20250929-v1:0",
    ],
)
@pytest.mark.parametrize("prompt", [1000, 300_000])  # A long prompt has dearer rates for some.
def test_a_hosted_model_costs_what_litellm_says(model, prompt):
    import litellm

    theirs = litellm.cost_per_token(model, prompt_tokens=prompt, completion_tokens=50, cache_read_input_tokens=600)
    lm = dspy.LM(model)
    assert cost_of(lm, prompt, 600, 50) == pytest.approx(sum(theirs))
    assert cost_of(lm, prompt, 600, 50) < cost_of(lm, prompt, 0, 50)


@pytest.mark.parametrize("model", ["openai/no-such-model", "no-such-model", "hosted_vllm/gpt-4o", "ollama/llama3"])
def test_an_unknown_price_is_none_and_never_zero(model):
    assert cost_of(dspy.LM(model), 100, 0, 100) is None
    assert cost_of(dspy.LM(model), 0, 0, 0) is None


def test_connect_finds_a_hosted_model_in_the_table():
    lm = connect("openai/gpt-4o-mini", engine="litellm")
    assert cost_of(lm, 100, 50, 10) == cost_of(dspy.LM("openai/gpt-4o-mini"), 100, 50, 10) > 0


@pytest.mark.parametrize(
    ("prices", "cause"),
    [
        *((bad, "dollars per million") for bad in (3, "12", (1,), (1, 2, 3, 4), (), {"input": 1, "output": 2}, {1, 2})),
        ((-1, 2), "input price"),
        (("1", 2), "input price"),
        ((1, float("nan")), "output price"),
        ((1, True), "output price"),
        ((1, 2, float("inf")), "cached price"),
        ((1, 2, None), "cached price"),
    ],
)
def test_bad_prices_are_refused_before_a_model_loads(prices, cause):
    with pytest.raises(InputError, match=cause):
        connect("no/such-model", prices=prices)
    with pytest.raises(InputError, match=cause):
        priced(dspy.LM("openai/x"), prices)


def test_prices_stay_with_copies_and_leave_the_original_alone():
    plain = dspy.LM("openai/no-such-model")
    lm = priced(plain, (1, 2))
    for same in (lm.copy(temperature=1.0), copy.deepcopy(lm), pickle.loads(pickle.dumps(lm))):
        assert cost_of(same, 10**6, 0, 10**6) == 3
    assert cost_of(lm.copy(prices=(3, 4)), 10**6, 0, 10**6) == 7
    assert cost_of(plain, 1, 0, 1) is None and cost_of(priced(lm, None), 1, 0, 1) is None
    assert lm.dump_state() == plain.dump_state()
    with pytest.raises(InputError, match="not a str"):
        priced("openai/gpt-4o", (1, 2))


def test_each_step_is_priced_as_the_model_that_wrote_it(scripted):
    server = scripted(lm={"prices": (1, 2)})
    rrs = RRSModule()
    rrs.critique.lm = priced(server.lm, (100, 200))
    reflection = rrs(problem="One?").reflection
    draft, critique, revision = reflection.steps
    assert critique.cost == pytest.approx(at((100, 200), [critique]))
    assert reflection.cost == pytest.approx(at((1, 2), [draft, revision]) + critique.cost)
    assert reflection.toDict()["cost"] == reflection.cost and f"${reflection.cost:.6f}" in reflection._repr_html_()

    rrs.critique.lm = priced(server.lm, None)
    reflection = rrs(problem="One?").reflection
    assert [step.cost is None for step in reflection.steps] == [False, True, False]
    assert reflection.cost is None and "cost unknown" in reflection._repr_html_()


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
def test_prices_change_no_request_and_no_key_and_a_stored_reply_keeps_its_cost(scripted, engine):
    server = scripted(lm={"engine": engine})
    lm = connect(url=server.url, engine=engine, prices=(1, 2))
    RRSModule()(problem="One?")
    RRSModule()(problem="One?", lm=lm)
    assert [ask.body for ask in server.asks[:3]] == [ask.body for ask in server.asks[3:]]
    with Replay("sample").share():
        assert RRSModule()(problem="One?").reflection.cost is None
        replayed = RRSModule()(problem="One?", lm=lm).reflection
    assert len(server.asks) == 9
    assert replayed.cost == pytest.approx(at((1, 2), replayed.steps))


def test_a_run_resumes_with_other_prices(scripted, tmp_path):
    server, problems = scripted(), [dspy.Example(problem="One?", gold="2")]
    evaluate(problems, tmp_path, methods=["rrs"], track=False)
    asked = len(server.asks)
    with dspy.context(lm=priced(server.lm, (1, 2))):
        assert evaluate(problems, tmp_path, methods=["rrs"], track=False).rows
    assert len(server.asks) == asked


SCRIPT = """
import json, socket, sys
import rrs_program, dspy
from dspy.clients import model_metadata
from rrs_program.engines.prices import cost_of

cost = rrs_program.RRSModule()(problem="One?", lm=rrs_program.connect(url=sys.argv[1])).reflection.cost
loaded = model_metadata._data is not None
calls = []
socket.getaddrinfo = socket.socket.connect = lambda *address: calls.append(str(address))
hosted = cost_of(dspy.LM("openai/gpt-4o-mini"), 10, 0, 10)
print(json.dumps([cost, loaded, hosted > 0, calls, "litellm.utils" in sys.modules]))
"""


def test_sglang_loads_no_table_and_a_look_up_needs_neither_network_nor_litellm(scripted, monkeypatch):
    monkeypatch.delenv("LITELLM_LOCAL_MODEL_COST_MAP")
    done = subprocess.run([sys.executable, "-c", SCRIPT, scripted().url], capture_output=True, text=True, check=True)
    assert json.loads(done.stdout) == [None, False, True, [], False]
