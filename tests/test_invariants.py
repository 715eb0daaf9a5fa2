"""What holds for every cycle, over random options, replies, cut-offs and faults. It is checked on the server's side."""

import json
import random
import re
import tempfile
from collections import Counter
from contextlib import ExitStack, suppress
from functools import cache
from itertools import count
from pathlib import Path

import dspy
import pytest
from aiohttp import web
from dspy.utils.exceptions import LMError
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from experiments.servers import MODEL
from rrs_program import Check, RRSError, RRSModule, connect, evaluate
from tests.replies import LOOP, WORDS, reply_to
from tests.scripted import Scripted, tokenizer_of

pytestmark = [pytest.mark.server, pytest.mark.xdist_group("invariants"), pytest.mark.usefixtures("no_backoff")]

# A reply may hold a marker, so a request's phase is told by its wording.
WORDING = {"critique": "Find the flaw.", "revise": "Mend the flaw."}
MARKER, TAG = re.compile(r"\[CRITIQUE\]|\[REVISE\]"), re.compile(r"</?think>|\ufffd")
OTHER_TEMPLATE = (
    "{% for m in messages %}### {{ m.role }}:\n{{ m.content }}{{ eos_token }}\n{% endfor %}### assistant:\n"
)

engines = st.sampled_from(["sglang", "litellm", "litellm-chat"])
writers = st.tuples(st.sampled_from(["plain", "thinking"]), engines)
critics = st.tuples(st.just("other"), engines)
seeds = st.integers(0, 1 << 20)
fault_rates = st.sampled_from([0, 0.15, 0.4])


@pytest.fixture(autouse=True)
def problems_are_numbered_from_zero(models):
    """Replies depend on the problem, so its number must not depend on which tests ran before."""
    models["numbers"] = count()


def examples(number):
    return settings(
        max_examples=number,
        derandomize=True,
        deadline=None,
        database=None,
        phases=[Phase.generate],  # A smaller seed is no simpler.
        suppress_health_check=list(HealthCheck),
    )


@st.composite
def options(draw, cycles=("full", "full", "critique-only", "direct-revision")):
    dice = random.Random(draw(seeds))  # Hypothesis's own first draws are mostly the simplest.
    chosen = {
        "budget": dice.choice([dice.randint(16, 80), dice.randint(80, 500)]),
        "shares": tuple(dice.randint(1, 7) for _ in range(3)),
        "placement": dice.choice(["inline", "turn"]),
        "reopen_thinking": dice.random() < 0.5,
        "cycle": dice.choice(cycles),
        "forks": dice.choice([1, 1, 2, 3]),
        "focus": dice.random() < 0.5,
        "rounds": dice.choice([1, 1, 2, 3]),
        "max_votes": dice.randint(2, 6),
        "system": dice.choice([None, "Be exact."]),
    }
    chosen["adaptive"] = chosen["cycle"] == "full" and dice.random() < 0.4
    # A branch that is aborted counts only what the client saw of it, so a later round could overspend.
    if dice.random() < 0.6 and not (chosen["adaptive"] and chosen["rounds"] > 1):
        chosen["total_budget"] = round(chosen["budget"] * dice.uniform(1, 1.5))
    return chosen


class Model:
    """A server with random replies and faults, and the requests that it has answered."""

    def __init__(self, server, thinks):
        self.server, self.thinks = server, thinks
        self.lm = cache(lambda engine: connect(url=server.url, engine=engine, seed=0, num_retries=1))

    def play(self, problem, seed, fails=lambda: None):
        answered = []

        def script(ask):
            if fault := fails():
                return 500 if fault == "error" else aborted(ask)
            ask.reply, ask.tokenizer = reply_to(ask, self.thinks, str(seed)), self.server.tokenizer
            answered.append(ask)
            return ask.reply

        # A request that an earlier example aborted may arrive only now.
        self.server.script = lambda ask: script(ask) if problem in ask.prompt else 400
        self.server.asks.clear()
        return answered


def aborted(ask):
    usage = {"prompt_tokens": 1, "completion_tokens": 0, "total_tokens": 1}
    if ask.path == "/generate":
        meta = usage | {"finish_reason": {"type": "abort", "message": "scripted"}}
        return web.json_response({"text": "", "output_ids": [], "meta_info": meta})
    said = {"message": {"role": "assistant", "content": ""}} if "messages" in ask.body else {"text": ""}
    choice = {"index": 0, "finish_reason": "abort", "logprobs": None, **said}
    return web.json_response({"id": "x", "created": 0, "model": "m", "choices": [choice], "usage": usage})


@pytest.fixture(scope="module")
def models(thinking_model, tmp_path_factory):
    other = tokenizer_of(MODEL).train_new_from_iterator([" ".join(WORDS), LOOP] * 4, 400)  # No id means the same.
    other.chat_template = OTHER_TEMPLATE
    other.save_pretrained(folder := tmp_path_factory.mktemp("other"))
    with ExitStack() as stack:
        names = {"plain": MODEL, "thinking": thinking_model, "other": folder}
        yield {n: Model(stack.enter_context(Scripted(model=model)), n == "thinking") for n, model in names.items()}


def worded(module):
    for name, wording in WORDING.items():
        getattr(module, name).signature = getattr(module, name).signature.with_instructions(wording)
    return module


def solve(models, writer, chosen, seed, fault_rate, critic=None):
    """The result, or None if the server failed it; the problem; and what the writer and the critic answered."""
    problem, dice = f"What is number {next(models['numbers'])}?", random.Random(seed)

    def fails():
        return dice.random() < fault_rate and dice.choice(["error", "abort"])

    module = worded(RRSModule("problem -> answer: int", **chosen))
    written, read, result = models[writer[0]].play(problem, seed, fails), [], None
    if critic:
        module.critique.lm, read = models[critic[0]].lm(critic[1]), models[critic[0]].play(problem, seed, fails)
    with dspy.context(lm=models[writer[0]].lm(writer[1])):
        try:
            result = module(problem=problem)
        except LMError:
            if not fault_rate:
                raise
    return result, problem, list(written), list(read)


def phase(ask):
    at, name = max((ask.prompt.rfind(wording), name) for name, wording in WORDING.items())
    return name if at >= 0 else "initial"


def cues(ask):
    return sum(ask.prompt.count(wording) for wording in WORDING.values())


def tokens(ask):
    if isinstance(ask.reply, dict):  # The scripted server counts a parsed message as 9 tokens.
        return min(9, ask.body.get("max_tokens") or ask.body["max_completion_tokens"])
    return len(ask.output_ids)


def output_ids(ask):
    return [token for token in ask.output_ids if token != ask.tokenizer.eos_token_id]


def output(ask):
    """The text that must be kept. What follows a marker after the draft may be dropped."""
    if isinstance(ask.reply, dict):
        text = f"{ask.reply['reasoning_content']}</think>{ask.reply['content']}"
    else:
        text = ask.tokenizer.decode(output_ids(ask))
    for stop in ask.sampling.get("stop") or ():
        text = text.removesuffix(stop)
    return text if phase(ask) == "initial" else MARKER.split(text)[0].removesuffix("\n")


def holds(text, ask):
    """Whether the text has the thinking and the reply, in whatever layout."""
    return all(part.strip() in text for piece in TAG.split(output(ask)) for part in MARKER.split(piece))


def extends(ask, earlier):
    if "input_ids" in ask.body:
        start = earlier.body["input_ids"] + output_ids(earlier)
        return ask.body["input_ids"][: len(start)] == start
    if "messages" in ask.body:
        start, messages = earlier.body["messages"], ask.body["messages"]
        said = messages[len(start)] if len(messages) > len(start) else {}
        return messages[: len(start)] == start and said.get("role") == "assistant" and holds(said["content"], earlier)
    return ask.prompt != earlier.prompt and ask.prompt.startswith(earlier.prompt + output(earlier))


def paths(asks):
    """For each request, the requests on its path, ending with itself. Only a draft may start one."""
    found = []
    for ask in asks:
        before = [path for path in found if extends(ask, path[-1])]
        assert before or ask.prompt == asks[0].prompt, ask.prompt
        # Forks can write alike, so that it is not known which one goes on: the cheapest is taken.
        found.append([*max(before, key=lambda path: (len(path[-1].prompt), -spent(path)), default=[]), ask])
    return found


def spent(asks):
    return sum(map(tokens, asks))


def has_one_path(chosen):
    return chosen["forks"] == chosen["rounds"] == 1 and not chosen["adaptive"]


@examples(45)
@given(writers, options(), seeds, fault_rates)
def test_each_request_extends_the_last_on_its_path(models, writer, chosen, seed, fault_rate):
    _, _, asks, _ = solve(models, writer, chosen, seed, fault_rate)
    for number, path in enumerate(paths(asks)):
        if len(path) > 1:
            last, ask = path[-2:]
            assert cues(ask) - cues(last) in (0, 1)
            assert phase(ask) != "revise" or phase(last) != "initial" or chosen["cycle"] == "direct-revision"
        if has_one_path(chosen):
            assert path == asks[: number + 1]


@examples(45)
@given(writers, options(), seeds, fault_rates)
def test_no_path_exceeds_its_budget_and_no_call_its_total(models, writer, chosen, seed, fault_rate):
    result, _, asks, _ = solve(models, writer, chosen, seed, fault_rate)
    assert all(spent(path) <= chosen["budget"] for path in paths(asks))
    assert spent(asks) <= chosen.get("total_budget", spent(asks))
    if result and not chosen["adaptive"]:
        assert result.reflection.tokens == spent(asks)


@examples(45)
@given(writers, options(), seeds, fault_rates, st.sets(st.integers(1, 3), min_size=1, max_size=2), st.booleans())
def test_a_failing_answer_never_replaces_a_passing_one(models, writer, chosen, seed, fault_rate, right, alike):
    def verifier(inputs, prediction):
        # Answers that behave alike vote together, and still a failing one must not speak for a passing one.
        return Check(prediction.answer in right, "Checked.", "same" if alike else None)

    chosen = chosen | {"verifier": verifier, "budget": chosen["budget"] + 200, "total_budget": None}
    result, *_ = solve(models, writer, chosen, seed, fault_rate)
    if result:
        found = result.reflection
        assert found.passed == (result.answer in right)
        assert found.passed or not right & {found.initial_answer, *(branch.answer for branch in found.branches)}


@examples(30)
@given(writers, critics, options(cycles=["full"]), seeds, fault_rates)
def test_another_critic_reads_the_draft_and_the_writer_goes_on_from_its_own(
    models, writer, critic, chosen, seed, fault_rate
):
    _, problem, written, read = solve(models, writer, chosen, seed, fault_rate, critic)
    assert all(phase(ask) == "critique" for ask in read) and all(phase(ask) != "critique" for ask in written)
    assert read or not any(phase(ask) == "revise" for ask in written)
    assert read or fault_rate or chosen["budget"] < 80
    own = paths(written)
    drafts = [path for path in own if phase(path[-1]) == "initial"]
    for ask in read:
        assert problem in ask.prompt and ("messages" in ask.body or ask.prompt.startswith("### "))
        # Only adaptive mode writes more drafts than one.
        assert any(
            all(holds(ask.prompt, part) for part in draft) for draft in drafts[0 if chosen["adaptive"] else -1 :]
        )
    for *earlier, ask in own:
        if phase(ask) == "revise":
            assert chosen["adaptive"] or earlier[: len(drafts[-1])] == drafts[-1]
            assert (all if has_one_path(chosen) else any)(holds(ask.prompt, critique) for critique in read)


@examples(30)
@given(writers, critics, options(cycles=["full", "critique-only"]), seeds, fault_rates)
def test_another_critic_spends_from_the_same_budgets(models, writer, critic, chosen, seed, fault_rate):
    result, _, written, read = solve(models, writer, chosen, seed, fault_rate, critic)
    total = spent(written + read)
    assert all(spent(path) <= chosen["budget"] for path in paths(written))
    assert total <= (chosen["budget"] if has_one_path(chosen) else chosen.get("total_budget", total))
    if result and not chosen["adaptive"]:
        assert result.reflection.tokens == total


def stored(out, name):
    return [json.loads(line) for line in Path(out, name).read_bytes().splitlines()] if Path(out, name).exists() else []


def contents(out):
    """What a run holds, in no order."""
    results = [result | {"notes": sorted(result["notes"])} for result in stored(out, "results.jsonl")]
    requests = stored(out, "transcripts.jsonl")
    return [
        Counter(json.dumps(line | {"seconds": None}, sort_keys=True) for line in lines) for lines in (results, requests)
    ]


def assert_resumes(models, writer, chosen, seed, fault, tenths, critic=None):
    name, dice = f"Run {next(models['numbers'])}:", random.Random(seed)
    problems = [dspy.Example(problem=f"{name} what is number {n}?", gold="2") for n in range(2)]
    others = ["base", "base-forced", "cod", "critique-only", "direct-revision", "rrs-adaptive", "vote"]
    others += ["s1", "alpha1"] if writer[0] == "thinking" and writer[1] != "litellm-chat" else []
    given = {"methods": ["rrs", *dice.sample(others, 3)], "concurrency": dice.randint(1, 2), "seed": seed}
    # With one branch in flight, adaptive mode does not depend on which reply comes first.
    given |= chosen | {"adaptive": False, "max_votes": 3, "forks": min(chosen["forks"], 2)}
    given |= {"critic_lm": models[critic[0]].lm(critic[1])} if critic else {}

    def run(out, fails=lambda: None):
        asks = [models[model].play(name, seed, fails) for model, _ in filter(None, (writer, critic))]
        evaluate(problems, out, lm=models[writer[0]].lm(writer[1]), track=False, progress=False, **given)
        return asks

    with tempfile.TemporaryDirectory() as unbroken, tempfile.TemporaryDirectory() as broken:
        asks = run(unbroken)
        assert not critic or asks[1] or chosen["budget"] < 80
        whole, made = sum(map(len, asks)), count()
        with suppress(RRSError, LMError):
            run(broken, lambda: next(made) >= tenths * whole // 10 and fault)
        kept = len(stored(broken, "transcripts.jsonl"))
        assert kept < whole == len(stored(unbroken, "transcripts.jsonl"))
        # A request that the broken run gave up may arrive only now, beside its repeat.
        assert len({json.dumps(ask.body) for asks in run(broken) for ask in asks}) == whole - kept
        assert contents(broken) == contents(unbroken)


@examples(8)
@given(writers, options(cycles=["full"]), seeds, st.sampled_from(["error", "abort"]), st.integers(1, 9))
def test_a_resumed_run_equals_an_unbroken_one_and_repeats_nothing(models, writer, chosen, seed, fault, tenths):
    assert_resumes(models, writer, chosen, seed, fault, tenths)


@examples(5)
@given(writers, critics, options(cycles=["full"]), seeds, st.sampled_from(["error", "abort"]), st.integers(1, 9))
def test_a_run_with_another_critic_resumes_too(models, writer, critic, chosen, seed, fault, tenths):
    assert_resumes(models, writer, chosen, seed, fault, tenths, critic)
