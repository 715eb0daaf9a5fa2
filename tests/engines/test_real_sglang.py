"""The cycle on a real SGLang server, with SmolLM2."""

import json

import dspy
import httpx
import pytest
from dspy.utils.exceptions import LMError

from experiments.servers import MODEL, free_port
from rrs_program import RRSError, RRSModule, background, connect
from rrs_program.engines.base import Job
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.client import Client, Position
from rrs_program.engines.servers.sglang import SGLangEngine
from rrs_program.engines.templates.template import unpack
from rrs_program.transcript import Message, Transcript
from tests.command import refusal, rrs
from tests.scripted import Scripted, by_phase, eventually, tokenizer_of

PROBLEM = "What is 12 plus 30?"


@pytest.fixture
def wire(monkeypatch):
    """The ids of each request and of its output, as they went over the wire."""
    calls, leg = [], SGLangEngine._leg

    async def watched(self, job, ids, tokens, stream):
        async for completion in leg(self, job, ids, tokens, stream):
            if completion.finish_reason:
                calls.append((unpack(ids), unpack(completion.ids)))
            yield completion

    monkeypatch.setattr(SGLangEngine, "_leg", watched)
    return calls


@pytest.mark.parametrize("placement", ["inline", "turn"])
def test_each_request_extends_the_last_and_is_found_cached(sglang_url, wire, placement):
    with dspy.context(lm=connect(url=sglang_url, seed=1)):
        steps = RRSModule(budget=64, shares=(7, 1, 2), placement=placement)(problem=PROBLEM).reflection.steps
    assert {step.phase for step in steps} == {"initial", "critique", "revise"} and len(wire) == len(steps)
    for (prompt, output), (later, _), before, step in zip(wire, wire[1:], steps, steps[1:], strict=False):
        assert later[: len(prompt + output)] == prompt + output
        assert len(output) >= before.completion_tokens - 1
        assert step.cached_tokens >= before.prompt_tokens + before.completion_tokens - 1 == step.reusable_tokens
    chat = [
        {
            "role": "user",
            "content": f"{PROBLEM}\n\nPlease reason step by step. Put your final answer within \\boxed{{}}.",
        }
    ]
    assert wire[0][0] == tokenizer_of(MODEL).apply_chat_template(chat, add_generation_prompt=True)["input_ids"]


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat", "plain"])
def test_log_probabilities_that_the_server_has_scaled_are_right_or_not_given(sglang_url, engine):
    """The tests start SGLang as its own manual does, so it scales them."""

    def scores(temperature, needed=True):
        sampling = {"temperature": temperature, "top_p": 0.001}
        if engine == "plain":
            lm = dspy.LM(f"hosted_vllm/{MODEL}", api_base=f"{sglang_url}/v1", api_key="none", cache=False, **sampling)
        else:
            lm = connect(url=sglang_url, engine=engine, **sampling)
        client = Client(lm)
        prompt = client.prompt(Transcript((Message("user", "Write a strange story."),)))
        reply = background.run(client.complete(prompt, Position("initial", 0, 0, 0), 3, (), needs_logprobs=needed))
        return [score for _, score in reply.logprobs]

    unscaled = scores(1.0)
    assert len(unscaled) == 3 and sum(unscaled) < -0.5
    assert scores(0.3) == (pytest.approx(unscaled, abs=0.15) if engine == "sglang" else [])
    assert scores(0.3, needed=False) == []


def test_forks_share_the_cached_draft(sglang_url):
    with dspy.context(lm=connect(url=sglang_url, seed=2)):
        reflection = RRSModule(budget=40, shares=(7, 1, 2), forks=4)(problem=PROBLEM).reflection
    assert len(reflection.branches) == 4
    assert all(step.cached_tokens >= step.reusable_tokens > 0 for step in reflection.steps[1:])


@pytest.mark.parametrize("engine", ["local", "litellm", "litellm-chat", "plain"])
def test_the_same_problem_through_every_engine(sglang_url, engine):
    if engine == "plain":
        lm = dspy.LM("hosted_vllm/m", api_base=f"{sglang_url}/v1", api_key="none", cache=False, temperature=0)
    else:
        lm = connect(MODEL, url=None if engine == "local" else sglang_url, engine=engine, temperature=0)
    with dspy.context(lm=lm):
        reflection = RRSModule(budget=64, shares=(7, 1, 2))(problem=PROBLEM).reflection
    assert {step.phase for step in reflection.steps} == {"initial", "critique", "revise"}
    assert "12" in reflection.steps[0].text and reflection.tokens <= 64
    assert all(step.cached_tokens >= 0.9 * step.reusable_tokens for step in reflection.steps[1:])


def test_an_interrupt_stops_the_servers_work(sglang_url):
    held = []

    def running():
        (load,) = httpx.get(f"{sglang_url}/v1/loads").json()["loads"]
        held.append(load["num_used_tokens"])
        return load["num_running_reqs"]

    with dspy.context(lm=connect(url=sglang_url, ignore_eos=True)):
        work = background.submit(RRSModule(budget=1800, shares=(98, 1, 1)).acall(problem=PROBLEM))
    eventually(running)
    work.cancel()
    eventually(lambda: not running())
    assert 0 < max(held) < 1000  # Left alone, the draft would have gone on to 1,600 tokens.


@pytest.mark.parametrize(("forks", "placement"), [(1, "inline"), (2, "turn")])
def test_the_frontend_sends_the_modules_own_prompts(sglang_url, wire, monkeypatch, forks, placement):
    import sglang as sgl
    from sglang.lang.backend import runtime_endpoint

    sent, request = [], runtime_endpoint.http_request

    def watched(url, json=None, **options):
        if json and json["sampling_params"]["max_new_tokens"]:
            sent.append(json["text"])
        return request(url, json=json, **options)

    # The server tokenises the frontend's text afresh, and other tokens for one text can change a greedy reply.
    leg = SGLangEngine._leg

    def tokenised_afresh(self, job, ids, *rest):
        return leg(self, job, self.template.encode(self.template.decode(unpack(ids))), *rest)

    monkeypatch.setattr(SGLangEngine, "_leg", tokenised_afresh)
    monkeypatch.setattr(runtime_endpoint, "http_request", watched)
    module = RRSModule(budget=40, forks=forks, focus=True, placement=placement)
    module.critique.signature = module.critique.signature.with_instructions("Look again.")
    with dspy.context(lm=connect(url=sglang_url, temperature=0)):
        module(problem=PROBLEM)  # So that both runs below start from the same cache, and round alike.
        wire.clear()
        result = module(problem=PROBLEM)
    state = module.to_sglang().run(problem=PROBLEM, temperature=0, backend=sgl.RuntimeEndpoint(sglang_url))
    assert sorted(sent) == sorted(tokenizer_of(MODEL).decode(ids) for ids, _ in wire)
    assert state["answer"] == result.answer and len(state["transcripts"]) == forks


@pytest.mark.server
def test_the_frontends_batches_and_errors():
    import sglang as sgl

    with Scripted() as server:
        backend, program = sgl.RuntimeEndpoint(server.url), RRSModule(forks=2).to_sglang()
        states = program.run_batch([{"problem": "a"}, {"problem": "b"}], backend=backend)
        assert [(state["initial_answer"], state["answer"]) for state in states] == [("1", "2")] * 2
        with pytest.warns(UserWarning, match="stream_executor"):
            server.script = by_phase(initial=500)
            with pytest.raises(LMError, match="scripted failure"):
                program.run_batch([{"problem": "a"}, {"problem": "b"}], backend=backend)
            for fault in ({"critique": 500}, {"revise": 400}):
                server.script = by_phase(**fault)
                for state in program.run_batch([{"problem": "a"}, {"problem": "b"}], backend=backend):
                    assert state["answer"] == "1" and "scripted failure" in state["reflection"].notes[0]
            server.script = by_phase(revise=[500, "\\boxed{3}"])
            state = program.run(problem="a", backend=backend)
        assert state["answer"] == "3" and "failed" in state["reflection"].notes[0]
    with pytest.raises(RRSError, match="one round"):
        RRSModule(adaptive=True).to_sglang()


def test_solve_streams_the_phases_and_sums_up(sglang_url):
    room_for_each = ("--budget", 60, "--shares", "40,20,40")  # Without shares, a long draft leaves none.
    shown = rrs("solve", "-", "--url", sglang_url, *room_for_each, input=PROBLEM).stdout
    marks = ["Draft", "[CRITIQUE]", "[REVISE]", "Initial answer (A0)", "Final answer (A1)", "prompt tokens cached"]
    assert sorted(marks, key=shown.index) == marks


def test_solve_json(sglang_url):
    result = json.loads(rrs("solve", PROBLEM, "--url", sglang_url, "--budget", 40, "--json").stdout)
    assert result.keys() >= {"answer", "initial_answer", "critique"}
    wanted = {"phase", "text", "prompt_tokens", "cached_tokens", "completion_tokens", "finish_reason"}
    assert all(step.keys() >= wanted for step in result["steps"])
    assert sum(step["completion_tokens"] for step in result["steps"]) <= 40


def test_solve_fails_in_one_clear_line(sglang_url, tmp_path):
    assert "cannot reach the server" in refusal("solve", "p", "--url", f"http://127.0.0.1:{free_port()}")
    assert "cannot load the model" in refusal("solve", "p", "--model", tmp_path / "absent")
    assert "the problem is empty" in refusal("solve", " ")
    assert "too long" in refusal("solve", "-", "--url", sglang_url, input="1 2 3 " * 1000)
    assert "budget=3" in refusal("solve", "p", "--budget", 3)


@pytest.mark.server
def test_solve_shows_a_models_escapes_and_markup_as_text():
    with Scripted(by_phase(critique="\x1b[2J[bold]x[/bold] :smile:", revise="\\boxed{[red]\x07}")) as server:
        shown = rrs("solve", "p", "--url", server.url).stdout
    assert "\\x1b[2J[bold]x[/bold] :smile:" in shown and "[red]\\x07" in shown and "\x1b" not in shown


def test_our_tokens_are_the_servers_own(sglang_url):
    text = "So  12 and\n\n   345, é ²½."
    theirs = httpx.post(f"{sglang_url}/tokenize", json={"model": "m", "prompt": text}).json()["tokens"]
    assert unpack(engine_of(connect(url=sglang_url)).template.encode(text)) == theirs


def test_a_stream_in_legs_is_the_same_reply(sglang_url, wire, monkeypatch):
    engine = engine_of(connect(url=sglang_url))
    job = Job("", engine.template.encode("1, 2, 3, 4,"), 40, temperature=0, stop=(", 9,",), live=True, logprobs=True)

    async def last():
        return [completion async for completion in engine.generate(job)][-1]

    whole = background.run(last())
    monkeypatch.setattr("rrs_program.engines.servers.sglang._LIVE_LEG", 7)
    split = background.run(last())
    assert (split.text, split.ids, split.stopped_on) == (whole.text, whole.ids, ", 9,") and len(wire) > 3
    assert [token for token, _ in split.logprobs] == [token for token, _ in whole.logprobs]
