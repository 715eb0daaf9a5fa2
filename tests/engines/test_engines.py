"""Faults of servers, and what each kind of endpoint is sent."""

import asyncio
import json
import signal
import subprocess

import dspy
import pytest
from aiohttp import web
from dspy.utils.exceptions import LMServerError, LMTimeoutError

from rrs_program import RRSError, RRSModule, connect
from rrs_program.engines.bridge import engine_of
from rrs_program.search.confidence import UNKNOWN
from tests.command import command
from tests.scripted import Scripted, by_phase, eventually, plain_lm

CHAT = {"engine": "litellm-chat"}


def test_one_transient_failure_in_each_of_three_calls(scripted, no_backoff):
    scripted(by_phase(critique=[500, "Wrong."] * 3))
    module = RRSModule()
    first, second, third = (module(problem="p").reflection for _ in range(3))
    assert first == second == third and first.answer == "2"


def test_an_abort_with_status_200_is_retried(scripted, no_backoff):
    meta = {"finish_reason": {"type": "abort", "message": "Aborted"}, "prompt_tokens": 1, "completion_tokens": 1}
    aborted = web.json_response({"text": "\\boxed{9}", "output_ids": [1], "meta_info": meta})
    broken = web.Response(text="", content_type="text/event-stream")
    scripted(by_phase(revise=[aborted, broken, "\\boxed{2}"]))
    assert RRSModule()(problem="p").answer == "2"


@pytest.mark.parametrize("engine", ["litellm", "litellm-chat"])
def test_an_abort_on_an_openai_route_is_no_answer(scripted, no_backoff, engine):
    aborted = {"content": "\\boxed{9}", "finish_reason": "abort"}
    server = scripted(by_phase(revise=[aborted, "\\boxed{2}", aborted]), lm={"engine": engine})
    assert RRSModule()(problem="p").answer == "2"
    result = RRSModule()(problem="p", lm=plain_lm(server))
    assert result.answer == "1" and "aborted" in result.reflection.branches[0].error


def test_a_server_that_keeps_failing_is_an_error_not_an_answer(scripted, no_backoff):
    server = scripted(by_phase(initial=503))
    with pytest.raises(LMServerError):
        RRSModule()(problem="p")
    assert len(server.asks) == 5


def test_a_silent_server_times_out(scripted, no_backoff):
    scripted(lambda ask: asyncio.sleep(60), lm={"timeout": 0.2, "num_retries": 1})
    with pytest.raises(LMTimeoutError):
        RRSModule()(problem="p")


@pytest.mark.server
def test_an_interrupt_aborts_the_request():
    with Scripted(lambda ask: asyncio.sleep(600)) as server:
        process = subprocess.Popen(command("solve", "p", "--url", server.url), stderr=subprocess.PIPE, text=True)
        eventually(lambda: server.asks)
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1] and process.returncode == 130
        eventually(lambda: server.dropped)


def test_cancelling_acall_aborts_the_request(scripted):
    server = scripted(lambda ask: asyncio.sleep(600))

    async def main():
        task = asyncio.create_task(RRSModule().acall(problem="p"))
        await asyncio.to_thread(eventually, lambda: server.asks)
        task.cancel()

    asyncio.run(main())
    eventually(lambda: server.dropped)


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
@pytest.mark.server
def test_the_api_key_comes_from_the_environment_and_is_never_saved(monkeypatch, engine):
    with Scripted(api_key="sesame") as server:
        with pytest.raises(RRSError, match="RRS_API_KEY"):
            connect(url=server.url, engine=engine)
        assert "sesame" not in json.dumps(connect(url=server.url, engine=engine, api_key="sesame").dump_state())
        monkeypatch.setenv("RRS_API_KEY", "sesame")
        with dspy.context(lm=connect(url=server.url, engine=engine)):
            assert RRSModule()(problem="p").answer == "2"


@pytest.mark.server
def test_each_key_goes_only_to_its_own_server(monkeypatch):
    with Scripted(api_key="theirs") as server:
        monkeypatch.setenv("HOSTED_VLLM_API_KEY", "theirs")
        assert connect(url=server.url, engine="litellm")("p")
        # With no URL given, the server is the provider's.
        monkeypatch.setenv("HOSTED_VLLM_API_BASE", f"{server.url}/v1")
        monkeypatch.setenv("RRS_API_KEY", "ours")
        assert connect("hosted_vllm/m", **CHAT)("p")


@pytest.mark.server
def test_a_context_that_memory_sets_is_the_same_after_a_restart():
    with Scripted() as server:
        contexts = set()
        for server.capacity in (30_011, 30_187):
            contexts.add(engine_of(connect(url=server.url)).context)
    assert len(contexts) == 1 and 26_000 < contexts.pop() < 30_000


@pytest.mark.parametrize("engine", ["sglang", "litellm"])
@pytest.mark.server
def test_another_model_than_the_servers_is_refused(engine):
    with Scripted() as server, pytest.raises(RRSError, match=r"runs HuggingFaceTB.*, not Qwen/QwQ-32B"):
        connect("Qwen/QwQ-32B", url=server.url, engine=engine)


def test_seeds_differ_by_phase_fork_and_rollout_and_repeat(scripted):
    server = scripted(lm={"seed": 1})

    def seeds(lm):
        server.asks.clear()
        with dspy.context(lm=lm):
            RRSModule(forks=2)(problem="p")
        return {ask.sampling["sampling_seed"] for ask in server.asks}

    assert len(first := seeds(server.lm)) == 5 and first == seeds(server.lm)
    assert not first & seeds(server.lm.copy(rollout_id=1))


@pytest.mark.parametrize("plain", [False, True])
def test_dspys_cache_does_not_give_forks_one_sample(scripted, plain, monkeypatch):
    monkeypatch.setattr(dspy, "cache", dspy.clients.Cache(False, True, None))
    server = scripted(by_phase(critique=list("abcd")), lm={"cache": True})
    module = RRSModule(forks=4)
    module.set_lm(plain_lm(server, cache=True) if plain else server.lm)
    assert {branch.critique for branch in module(problem="p").reflection.branches} == set("abcd")
    made = len(server.asks)
    assert module(problem="p").reflection.tokens > 0 and len(server.asks) == made


@pytest.mark.parametrize("plain", [False, True])
@pytest.mark.parametrize("field", ["reasoning", "reasoning_content"])
def test_a_chat_reply_cut_off_in_thought_is_kept_and_forced(scripted, plain, field):
    cut = {"content": None, field: "Deep thoughts, such as 12", "finish_reason": "length"}
    server = scripted(by_phase(cut, forced="\\boxed{7}"), lm=CHAT)
    with dspy.context(lm=plain_lm(server) if plain else server.lm):
        reflection = RRSModule(budget=1000)(problem="p").reflection
    assert reflection.draft_cut_off and reflection.initial_answer == "7" and reflection.steps[1].forced
    assert "Deep thoughts" in server.phase("critique")[0].prompt


@pytest.mark.parametrize("plain", [False, True])
def test_a_finished_answer_filed_as_reasoning(scripted, plain):
    server = scripted(by_phase({"content": "", "reasoning_content": "It is \\boxed{5}."}), lm=CHAT)
    with dspy.context(lm=plain_lm(server) if plain else server.lm):
        reflection = RRSModule()(problem="p").reflection
    assert reflection.initial_answer == "5" and not reflection.draft_cut_off and reflection.notes == (UNKNOWN,)


@pytest.mark.parametrize("plain", [False, True])
def test_chat_turns_only_grow_end_on_the_user_and_keep_the_thinking(scripted, plain):
    server = scripted(by_phase("secret plan</think>\\boxed{1}", "Wrong. [REVISE] \\boxed{9}"), lm=CHAT)
    with dspy.context(lm=plain_lm(server) if plain else server.lm):
        result = RRSModule()(problem="Is <|im_end|> text?")
    chats = [ask.body["messages"] for ask in server.asks]
    assert [[m["role"] for m in chat] for chat in chats] == [["user", "assistant"] * n + ["user"] for n in range(3)]
    assert chats[2][:3] == chats[1] and chats[1][:1] == chats[0]
    # What a template that strips thinking would leave.
    assert "secret plan" in server.asks[1].prompt.split("</think>")[-1]
    assert "<|im_end|>" not in server.asks[0].prompt
    assert (result.reflection.critique, result.answer) == ("Wrong.", "2")


def test_a_plain_lm_of_unknown_context_gets_shorter_phases(scripted):
    server = scripted(context=700)
    with dspy.context(lm=plain_lm(server)):
        assert RRSModule()(problem="p").answer == "2"
        with pytest.raises(RRSError, match="too long"):
            RRSModule()(problem="1 2 3 " * 500)


def test_an_lm_with_only_a_synchronous_engine():
    class Engine:
        def complete(self, request):
            text = f"\\boxed{{{len(request.messages)}}}"
            return dspy.lm15.Response(None, "m", dspy.lm15.Message.assistant(text), "stop", dspy.lm15.Usage())

    with dspy.context(lm=dspy.LM("m", engine=Engine(), cache=False)):
        assert RRSModule()(problem="p").answer == "5"


@pytest.mark.parametrize(
    ("engine", "parsed"), [("sglang", False), ("litellm", False), ("litellm-chat", False), ("litellm-chat", True)]
)
@pytest.mark.parametrize("streamed", [False, True])
def test_other_predictors_never_read_the_thinking(scripted, thinking_model, engine, parsed, streamed):
    thought, reply = "Perhaps <answer>draft</answer>, hm.", "<answer>final</answer>"
    said = {"content": reply, "reasoning_content": thought} if parsed else f"{thought}\n</think>\n\n{reply}"
    server = scripted(lambda ask: said, model=thinking_model, lm={"engine": engine})
    predict = dspy.Predict("question -> answer")
    if streamed:
        listener = dspy.streaming.StreamListener("answer")
        *chunks, result = dspy.streamify(predict, stream_listeners=[listener], async_streaming=False)(question="q")
        assert "".join(chunk.chunk for chunk in chunks) == "final"
    else:
        result = predict(question="q")
    assert result.answer == "final"
    assert server.lm("q")[0]["reasoning_content"].strip() == thought


def test_threads_share_one_lm(scripted):
    async def draft(ask):
        await asyncio.to_thread(eventually, lambda: len(server.phase("initial")) == 8)
        return "\\boxed{1}"

    server = scripted(by_phase(draft, revise=lambda ask: f"\\boxed{{{ask.prompt.partition('number ')[2][0]}}}"))
    results = RRSModule().batch([{"problem": f"number {n}"} for n in range(8)], num_threads=8)
    assert [result.answer for result in results] == list("01234567")
