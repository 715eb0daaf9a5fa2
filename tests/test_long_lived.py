"""The module in a process that runs for long, and serves many callers."""

import asyncio
import gc
import subprocess
import sys
import threading
from base64 import b64encode

import dspy
import pytest

from rrs_program import RRSError, RRSModule, background, evaluate
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.prompts.raw import RawPrompt
from rrs_program.engines.templates.template import pack
from rrs_program.evaluation.runs.store import Run
from tests.scripted import by_phase, plain_lm

LATE = """
import sys, threading, rrs_program as rrs
lm, module = rrs.connect(url=sys.argv[1]), rrs.RRSModule(forks=2)
if sys.argv[2] == "warm":
    module(problem="p", lm=lm)
def work():
    threading.main_thread().join()
    print(module(problem="p", lm=lm).answer)
threading.Thread(target=work).start()
"""


@pytest.mark.parametrize("state", ["cold", "warm"])
def test_a_thread_may_call_it_after_the_main_thread_has_returned(scripted, state):
    url = scripted().url.replace("127.0.0.1", "localhost")
    done = subprocess.run([sys.executable, "-c", LATE, url, state], capture_output=True, text=True, timeout=300)
    assert done.stdout == "2\n", done.stderr


def test_a_huge_problem_is_refused_unread_and_no_long_one_is_tokenised_on_the_shared_loop(scripted, monkeypatch):
    template, seen = engine_of(scripted().lm).template, []
    encode = template.tokenizer.encode

    def watched(text, **options):
        seen.append((len(text), threading.current_thread().name))
        return encode(text, **options)

    monkeypatch.setattr(template.tokenizer, "encode", watched)
    with pytest.raises(RRSError, match="too long"):
        RRSModule()(problem="A long problem. " * 250_000)
    assert sum(size for size, _ in seen) < 300_000
    assert RRSModule()(problem="A long problem. " * 4000).answer == "2"
    assert max(size for size, thread in seen if thread == background.THREAD) < 1000


NUMBERS = " ".join(map(str, range(3000)))


def reachable(*roots):
    """All that these keep alive, short of classes."""
    kept, waiting = {}, list(roots)
    while waiting:
        if id(each := waiting.pop()) not in kept and not isinstance(each, type):
            kept[id(each)] = each
            waiting += gc.get_referents(each)
    return list(kept.values())


def size_of(*roots):
    return sum(map(sys.getsizeof, reachable(*roots)))


def test_history_keeps_each_reply_once_and_no_token_ids(scripted):
    draft = NUMBERS + " \\boxed{1}"
    server = scripted(by_phase(draft))
    RRSModule(budget=30_000)(problem="p")
    kept = reachable(*server.lm.history, *(outputs for *_, outputs in dspy.settings.trace[-3:]))
    texts = [each for each in kept if isinstance(each, str | bytes)]
    ids = b64encode(pack(server.asks[0].output_ids[:30])).decode()
    assert draft in texts and not any(isinstance(text, str) and ids in text for text in texts)
    assert sum(map(len, texts)) < 2.2 * len(draft)


def test_another_predictor_keeps_no_token_ids_either(scripted):
    server = scripted(lambda ask: NUMBERS)
    assert server.lm("p") == [NUMBERS]
    assert size_of(server.lm.history) < 1.5 * len(NUMBERS)


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat", "plain"])
def test_the_log_probabilities_behind_a_confidence_are_not_kept(scripted, engine):
    server = scripted(by_phase(NUMBERS + " \\boxed{1}"), lm={} if engine == "plain" else {"engine": engine})
    lm = plain_lm(server) if engine == "plain" else server.lm
    assert RRSModule(budget=30_000, when="unsure")(problem="p", lm=lm).reflection.confidence is not None
    assert size_of(lm.history) < 3 * len(NUMBERS)
    assert lm.history[0]["outputs"][0]["text"].startswith(NUMBERS[:1000])


def test_log_probabilities_that_the_user_asked_for_are_kept(scripted):
    lm = plain_lm(scripted(), logprobs=True)
    RRSModule(when="unsure")(problem="p", lm=lm)
    assert lm.history[0]["response"].logprobs and lm.history[0]["outputs"][0]["logprobs"]


@pytest.mark.parametrize("forks", [1, 3])
def test_a_phase_remembers_no_further_back_than_its_module(scripted, forks):
    scripted()
    module = RRSModule(forks=forks)
    with dspy.context(max_history_size=21):
        for _ in range(30):
            module(problem="p")
    whole, parts = (
        {entry["uuid"] for owner in owners for entry in owner.history} for owners in ([module], module.predictors())
    )
    assert len(whole) == 21 and whole <= parts and len(parts - whole) < 1 + 2 * forks  # Less than one more call.


@pytest.mark.parametrize("options", [{}, {"forks": 3, "rounds": 2}, {"evidence": ["draft", "critique"]}, {"race": 2}])
def test_a_finished_call_frees_its_tokens_without_waiting_for_a_collection(scripted, options):
    def prompts():
        return sum(type(each) is RawPrompt for each in gc.get_objects())

    scripted()
    gc.collect()
    gc.disable()
    try:
        before = prompts()
        assert RRSModule(**options)(problem="p").answer
        background.run(asyncio.sleep(0.05))  # The loop lets go of the call's task.
        assert prompts() <= before
    finally:
        gc.enable()


def test_a_trace_says_truly_how_much_of_a_draft_it_leaves_out(scripted):
    scripted(by_phase(NUMBERS + " \\boxed{1}"))
    with dspy.context(trace=[]):
        RRSModule(budget=30_000)(problem="p")
        (_, _, drafted), (_, given, _), _ = dspy.settings.trace
    assert given["draft"] == drafted.draft and f"{len(NUMBERS) + 10 - 1500} characters left out" in drafted.draft


@pytest.mark.parametrize("engine", ["sglang", "litellm", "litellm-chat"])
def test_a_run_stops_when_its_server_runs_another_model(scripted, tmp_path, engine):
    def script(ask):
        if "Problem 3" in ask.prompt and not restarted:
            server.model = "maker/another"
            restarted.append(True)
        return "\\boxed{2}" if server.model == ours else "Foreign \\boxed{9}"

    server, restarted = scripted(script, lm={"engine": engine}), []
    ours, problems = server.model, [dspy.Example(problem=f"Problem {n}.", gold="2") for n in range(12)]
    with pytest.raises(RRSError, match=f"now runs maker/another, and no longer {ours}"):
        evaluate(problems, tmp_path, concurrency=2, track=False)
    assert "Foreign" not in (tmp_path / "transcripts.jsonl").read_text()
    server.model = ours
    assert evaluate(problems, tmp_path, track=False).verdict.complete
    assert all(result.correct for result in Run(tmp_path).results())
