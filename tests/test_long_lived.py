"""The module in a process that runs for long, and serves many callers."""

import gc
import subprocess
import sys
import threading
from base64 import b64encode

import dspy
import pytest

from rrs_program import RRSError, RRSModule, evaluate
from rrs_program.engines import background
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.template import pack
from rrs_program.evaluation.runs.store import Run
from tests.scripted import by_phase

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


def test_history_keeps_each_reply_once_and_no_token_ids(scripted):
    draft = " ".join(map(str, range(3000))) + " \\boxed{1}"
    server = scripted(by_phase(draft))
    RRSModule(budget=30_000)(problem="p")
    kept, waiting = {}, [*server.lm.history, *(outputs for *_, outputs in dspy.settings.trace[-3:])]
    while waiting:
        if id(each := waiting.pop()) not in kept and not isinstance(each, type):
            kept[id(each)] = each
            waiting += gc.get_referents(each)
    texts = [each for each in kept.values() if isinstance(each, str | bytes)]
    ids = b64encode(pack(server.asks[0].output_ids[:30])).decode()
    assert draft in texts and not any(isinstance(text, str) and ids in text for text in texts)
    assert sum(map(len, texts)) < 2.2 * len(draft)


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
