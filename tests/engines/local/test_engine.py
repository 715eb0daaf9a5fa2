"""The local engine, against transformers' own `generate` and against the engine contract."""

import asyncio
import gc
import subprocess
import sys
import threading
from collections import Counter
from contextlib import aclosing
from dataclasses import replace

import pytest
import torch
import transformers
from dspy import lm15

from experiments.servers import MODEL
from rrs_program import background
from rrs_program.engines.constraint import Constraint, literally
from rrs_program.engines.local import LocalEngine
from rrs_program.engines.local.grammar import Grammar
from rrs_program.engines.local.model import Model
from rrs_program.engines.local.sampling import sample
from rrs_program.engines.local.sequence import TokenSequence
from rrs_program.engines.templates.template import pack, unpack
from rrs_program.errors import EngineError
from tests.engines.local.jobs import ENDLESS, alone, chat, job, noise, snapshots, together

pytestmark = pytest.mark.model


@pytest.fixture(scope="module")
def smol():
    return LocalEngine(MODEL, precision="float32")


def reference(network, prompt, tokens):
    ids = torch.tensor([prompt])
    output = network.generate(ids, attention_mask=torch.ones_like(ids), do_sample=False, max_new_tokens=tokens)
    return output[0, len(prompt) :].tolist()


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("qwen2", {}),
        ("qwen3", {}),
        ("qwen2", {"use_sliding_window": True, "sliding_window": 20, "max_window_layers": 1}),
        ("mistral", {"sliding_window": 20}),
    ],
)
def test_greedy_equals_transformers_batched_alone_and_continued(make_tiny, kind, settings):
    folder = make_tiny(kind, **settings)
    network, engine = transformers.AutoModelForCausalLM.from_pretrained(folder), LocalEngine(folder)
    prompts = [noise(length, seed=length) for length in (1, 2, 19, 257, 700)]
    expected = [reference(network, prompt, 12) for prompt in prompts]
    assert [unpack(done.ids) for done in together(engine, *(job(prompt, 12) for prompt in prompts))] == expected
    assert [unpack(alone(engine, job(prompt, 12)).ids) for prompt in prompts] == expected
    longer = prompts[3] + expected[3] + noise(30)
    assert unpack(alone(engine, job(longer, 12)).ids) == reference(network, longer, 12)


def test_a_real_model_equals_transformers_and_stops_at_its_end_token(smol):
    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    prompts = [chat(smol, text) for text in ("What is the capital of France?", "Count from one to thirty.")]
    short, long = (reference(network, unpack(prompt), 12) for prompt in prompts)
    assert short[-1] == smol.template.tokenizer.eos_token_id
    ended, cut = together(smol, *(job(prompt, 12) for prompt in prompts))
    assert (unpack(ended.ids), ended.completion_tokens, ended.finish_reason) == (short[:-1], len(short), "stop")
    assert (unpack(cut.ids), cut.completion_tokens, cut.finish_reason) == (long, 12, "length")
    assert ended.text == smol.template.decode(short[:-1])
    assert alone(smol, job(prompts[1], 12)).text == cut.text


def test_every_end_token_of_the_model_ends_a_job(make_tiny, engine):
    tokens = unpack(alone(engine, job(noise(9))).ids)
    ending = LocalEngine(make_tiny("qwen2", eos_token_id=[7, tokens[3]]))
    done = alone(ending, job(noise(9)))
    assert (unpack(done.ids), done.completion_tokens, done.finish_reason) == (tokens[:3], 4, "stop")
    assert unpack(alone(ending, job(noise(9), extra=ENDLESS)).ids) == tokens


def test_later_phases_and_forks_compute_only_what_is_new(engine, steps):
    draft = alone(engine, job(noise(600), 20))
    assert (draft.prompt_tokens, draft.cached_tokens) == (600, 0)
    steps.clear()
    prefix = pack(noise(600)) + draft.ids
    forks = together(engine, *(job(prefix + pack(noise(10, seed)), 5) for seed in range(1, 9)))
    assert all(fork.cached_tokens >= 619 for fork in forks)
    assert sum(map(sum, steps)) == sum(fork.prompt_tokens - fork.cached_tokens + 4 for fork in forks)
    revision = alone(engine, job(prefix + pack(noise(10, 3)) + forks[2].ids + pack(noise(7, 9))))
    assert revision.prompt_tokens - revision.cached_tokens == 7 + 1


def test_concurrent_jobs_share_steps_and_an_uncached_prompt(engine, steps):
    results = together(engine, *(job(noise(600), 40, temperature=1, seed=seed, extra=ENDLESS) for seed in range(8)))
    assert sorted(done.cached_tokens > 580 for done in results) == [False] + [True] * 7
    assert max(map(len, steps)) == 8
    assert len(steps) < 2 * 40


def test_a_seed_gives_its_own_text_alone_or_in_a_batch(engine):
    jobs = [job(noise(9), 16, temperature=0.6, top_p=0.95, seed=seed) for seed in (1, 2, 1, None, None)]
    texts = [done.text for done in together(engine, *jobs, job(noise(30, 1)))]
    assert texts[0] == texts[2] == alone(engine, jobs[0]).text
    assert len(set(texts[:5])) == 4


def test_the_default_precision_agrees_with_float32_and_repeats_a_seed(smol):
    default = LocalEngine(MODEL)
    question = job(chat(smol, "What is the capital of France?"), 12)
    assert alone(default, question).text == alone(smol, question).text
    story = job(chat(smol, "Tell me a story."), 16, temperature=1, seed=3)
    assert alone(default, story).text == alone(default, story).text


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [0.1, 0.4, 0.2, 0.3]),
        ({"temperature": 0.5}, [1, 16, 4, 9]),
        ({"top_p": 0.6}, [0, 4, 0, 3]),
        ({"top_k": 3}, [0, 4, 2, 3]),
        ({"top_k": 1, "top_p": 0.9}, [0, 1, 0, 0]),
        ({"top_k": -1, "extra": {"min_p": 0.6}}, [0, 4, 0, 3]),
        ({"temperature": 0}, [0, 1, 0, 0]),
    ],
)
def test_sampling_follows_the_settings(settings, weights):
    sequences = [sequence(job([0], **{"temperature": 1, "seed": seed} | settings)) for seed in range(3000)]
    counts = Counter(sample(torch.tensor([0.1, 0.4, 0.2, 0.3]).log().repeat(3000, 1), sequences))
    assert set(counts) == {token for token, weight in enumerate(weights) if weight}
    assert [counts[token] / 3000 for token in range(4)] == pytest.approx([w / sum(weights) for w in weights], abs=0.03)


def test_a_wide_nucleus_is_cut_where_transformers_cuts_it():
    logits = torch.linspace(0, -3, 300)[None]
    allowed = transformers.TopPLogitsWarper(0.8)(None, logits)[0].isfinite().nonzero()[:, 0].tolist()
    sequences = [sequence(job([0], temperature=1, top_p=0.8, seed=seed)) for seed in range(6000)]
    assert len(allowed) > 128
    assert sorted(set(sample(logits.repeat(6000, 1), sequences))) == allowed


@pytest.mark.parametrize(("penalty", "token"), [("presence_penalty", 0), ("frequency_penalty", 1)])
def test_penalties_count_the_generated_tokens(penalty, token):
    penalised = sequence(job([0], extra={penalty: 0.6}))
    penalised.add(0)
    penalised.add(0)
    assert sample(torch.tensor([[1.0, 0.0]]), [penalised]) == [token]


def sequence(job, decode=lambda ids: "", report=lambda update: None):
    return TokenSequence(job, unpack(job.ids), frozenset(), decode, report)


def replay(tokenizer, text, **settings):
    """The snapshots of a live job whose model writes `text`, and the size of each call to the tokenizer."""
    tokens, seen, decoded = tokenizer.encode(text), [], []

    def decode(ids):
        decoded.append(len(ids))
        return tokenizer.decode(ids)

    writing = sequence(job([100], len(tokens), live=True, **settings), decode, seen.append)
    for token in tokens:
        if not writing.finished:
            writing.add(token)
    return seen, decoded


def test_characters_of_several_tokens_come_whole_and_decoding_stays_local(tokenizer):
    text = "∑ 数学 🙂 and so on. " * 200
    seen, decoded = replay(tokenizer, text)
    assert seen[-1].text == text
    assert all(text.startswith(snapshot.text) for snapshot in seen)
    assert max(decoded) < 12


def test_a_stop_string_is_in_the_ids_and_never_in_any_text(tokenizer):
    seen, _ = replay(tokenizer, "A [REV] is fine. [REVISE] Not this. END", stop=("END", "[REVISE]"))
    done = seen[-1]
    assert (done.text, done.finish_reason, done.stopped_on) == ("A [REV] is fine. ", "stop", "[REVISE]")
    assert tokenizer.decode(unpack(done.ids)) == "A [REV] is fine. [REVISE]"
    assert done.completion_tokens == len(unpack(done.ids))
    assert all(done.text.startswith(snapshot.text) for snapshot in seen)


def test_a_live_job_reports_often_and_a_quiet_one_seldom(engine):
    quiet = job(noise(9), 250, extra=ENDLESS)
    seldom, often = (background.run(snapshots(engine, each)) for each in (quiet, replace(quiet, live=True)))
    assert len(seldom) <= 2 < len(often)
    assert [snapshot.finish_reason for snapshot in often] == [None] * (len(often) - 1) + ["length"]
    assert often[-1].text == seldom[-1].text == engine.template.decode(unpack(often[-1].ids))


@pytest.mark.parametrize("how", ["close", "cancel"])
def test_an_abort_frees_the_engine_and_keeps_the_prefix(tiny, steps, how):
    engine = LocalEngine(tiny, capacity=4096)

    async def abort():
        started = asyncio.Event()

        async def read():
            async with aclosing(engine.generate(job(noise(50), 4046, live=True, extra=ENDLESS))) as stream:
                async for _ in stream:
                    started.set()
                    if how == "close":
                        return

        task = asyncio.create_task(read())
        await started.wait()
        task.cancel()
        await asyncio.wait([task])

    background.run(abort())
    # The aborted job had reserved the whole cache, so this one runs only once that has gone.
    assert alone(engine, job(noise(50))).cached_tokens == 49
    assert len(steps) < 2000


def test_a_small_cache_queues_jobs_and_evicts_the_oldest(tiny, engine, steps):
    small = LocalEngine(tiny, capacity=250)
    assert small.context == small.capacity == 250
    jobs = [job(noise(90, seed), 10) for seed in range(6)]
    results = together(small, *jobs)
    assert max(map(len, steps)) == 2
    assert [done.text for done in results] == [done.text for done in together(engine, *jobs)]
    assert [alone(small, jobs[index]).cached_tokens for index in (5, 0)] == [89, 0]


def test_forks_share_the_memory_of_their_prefix(tiny, engine, steps):
    small = LocalEngine(tiny, capacity=800)  # Not even two copies of the draft would fit.
    prefix = pack(noise(600)) + alone(small, job(noise(600), 20)).ids
    jobs = [job(prefix + pack(noise(5, seed)), 15, extra=ENDLESS) for seed in range(1, 9)]
    forks = together(small, *jobs)
    assert max(map(len, steps)) == 8
    assert [fork.text for fork in forks] == [done.text for done in together(engine, *jobs)]


def test_a_cache_that_does_not_fit_is_one_clear_error(tiny, monkeypatch):
    monkeypatch.setattr(Model, "allocate", lambda *_: torch.empty(2**58))
    with pytest.raises(EngineError, match="memory for its KV cache"):
        LocalEngine(tiny)


@pytest.mark.parametrize(
    ("bad", "error", "words"),
    [
        (job([5], extra={"regex": "a"}), lm15.UnsupportedFeatureError, "no parameter regex"),
        (job([5], extra={"min_p": "high"}), lm15.InvalidRequestError, "min_p must be"),
        (job([5], temperature=-1), lm15.InvalidRequestError, "temperature"),
        (job([]), lm15.InvalidRequestError, "empty"),
        (job([10**6]), lm15.InvalidRequestError, "does not have"),
        (job([5], 4096), lm15.ContextLengthError, "context of 4096"),
    ],
)
def test_a_bad_job_fails_alone(engine, bad, error, words):
    failure, done = together(engine, bad, job([5]))
    assert isinstance(failure, error)
    assert words in str(failure)
    assert done.completion_tokens == 8


def test_running_out_of_memory_fails_the_jobs_and_not_the_engine(tiny, monkeypatch):
    broken, real = [True], Model.forward
    monkeypatch.setattr(Model, "forward", lambda *args: torch.empty(2**58) if broken else real(*args))
    engine = LocalEngine(tiny)
    for failure in together(engine, job(noise(9)), job(noise(9, 1))):
        assert isinstance(failure, lm15.ServerError)
        assert "ran out of memory" in str(failure)
    broken.clear()
    assert alone(engine, job(noise(9))).completion_tokens == 8


@pytest.mark.parametrize("temperature", [0, 1])
def test_logits_that_overflow_are_an_error(engine, monkeypatch, temperature):
    monkeypatch.setattr(Model, "forward", lambda self, spans, states: torch.full((len(spans), 500), torch.nan))
    with pytest.raises(lm15.ProviderError, match="overflowed"):
        alone(engine, job([5], temperature=temperature, top_p=0.9))


def test_a_model_that_cannot_run_is_one_clear_error(make_tiny, tokenizer, tmp_path):
    with pytest.raises(EngineError, match="cannot load the model"):
        LocalEngine(str(tmp_path / "absent"))
    tokenizer.save_pretrained(tmp_path)
    transformers.Qwen2Config().save_pretrained(tmp_path)
    with pytest.raises(EngineError, match="cannot load the model"):
        LocalEngine(str(tmp_path))
    transformers.Qwen3NextConfig().save_pretrained(tmp_path)
    for folder in (str(tmp_path), make_tiny("gemma2")):
        with pytest.raises(EngineError, match="plain or sliding attention"):
            LocalEngine(folder)


def test_loading_asks_for_no_kernels_from_the_hub(tiny):
    assert Model(tiny).network.use_kernels is False


def test_a_dropped_engine_ends_its_thread(tiny):
    before = set(threading.enumerate())
    engine = LocalEngine(tiny)
    (thread,) = (thread for thread in set(threading.enumerate()) - before if thread.name == "rrs-local")
    del engine
    gc.collect()
    assert not thread.is_alive()


def test_a_process_exits_cleanly_and_quietly_in_the_middle_of_a_job(tiny):
    program = f"""
from rrs_program import background
from rrs_program.engines.base import Job
from rrs_program.engines.local import LocalEngine

stream = LocalEngine({tiny!r}).generate(Job("", bytes(4), 4000, live=True, extra={ENDLESS}))
async def first():
    return await anext(stream)
print(background.run(first()).finish_reason)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "None\n", "")


def test_choices_bind_only_their_own_sequence_in_a_batch(engine):
    choices = ("1}", "10}", "日本語}")
    pattern = "|".join(map(literally, choices))
    free = job(noise(20), temperature=1, seed=0)
    bound = [job(noise(20, n), 16, temperature=50, seed=n, constraint=Constraint(pattern)) for n in range(24)]
    first, *rest = together(engine, free, *bound)
    assert {(completion.text, completion.finish_reason) for completion in rest} == {(c, "stop") for c in choices}
    assert first.text == alone(engine, free).text


@pytest.mark.parametrize("limit", [1, 5, 80])
def test_tokens_that_a_grammar_fixes_share_a_step_and_change_nothing(tiny, steps, monkeypatch, limit):
    pattern = "The parcel left the depot on (Monday|Friday), and it reached the harbour after [2-9] days of rain"
    bound = job(noise(10), limit, temperature=1, seed=3, logprobs=True, constraint=Constraint(pattern))
    engine = LocalEngine(tiny, precision="float32")
    ahead = alone(engine, bound)
    assert len(steps) <= 7
    later = job(bound.ids + ahead.ids + pack([7]), 4)
    monkeypatch.setattr(Grammar, "fixed", lambda self: [])
    plain = LocalEngine(tiny, precision="float32")
    singly = alone(plain, bound)
    assert (ahead.text, ahead.ids, ahead.finish_reason) == (singly.text, singly.ids, singly.finish_reason)
    assert ahead.completion_tokens == limit or ahead.text.endswith("days of rain")
    assert dict(ahead.logprobs) == pytest.approx(dict(singly.logprobs), abs=1e-3)
    assert alone(engine, later).ids == alone(plain, later).ids
