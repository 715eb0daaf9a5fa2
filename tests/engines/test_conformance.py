"""What every engine must do, on each real server, with SmolLM2."""

import json
import re
import time
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Any, Literal

import dspy
import httpx
import psutil
import pytest
from dspy.utils.exceptions import LMError
from pydantic import BaseModel, Field

from experiments import servers
from rrs_program import RRSError, RRSModule, background, connect, evaluate
from rrs_program.engines.base import Job
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.templates.template import Turn
from rrs_program.serving.check import Check
from tests.engines.local.jobs import alone
from tests.scripted import eventually, tokenizer_of

pytestmark = [pytest.mark.server, pytest.mark.model]
PROBLEM = "What is 12 plus 30?"
COUNT = "Repeat this list, and go on to 1000: " + ", ".join(map(str, range(1, 20)))
# Qwen3's habits, in Ollama's template language.
THINKER = """TEMPLATE \"\"\"{{ if .System }}<|im_start|>system
{{ .System }}<|im_end|>
{{ end }}{{ range .Messages }}{{ if ne .Role "system" }}<|im_start|>{{ .Role }}
{{ if .Thinking }}<think>{{ .Thinking }}</think>{{ end }}{{ .Content }}<|im_end|>
{{ end }}{{ end }}<|im_start|>assistant
{{ if and .IsThinkSet (not .Think) }}<think>

</think>

{{ else }}<think>
{{ end }}\"\"\"
"""


@dataclass
class Real:
    name: str
    options: dict
    server: Any = None

    def lm(self, **options):
        return connect(**self.options | options)

    def cached(self, steps):
        """Ollama tells only its log."""
        if self.name != "ollama":
            return [step.cached_tokens for step in steps]
        used = re.findall(r"loading cache slot.* prompt=(\d+) used=(\d+)", self.server.log.read_text())[-len(steps) :]
        return [min(int(hit) for size, hit in used if int(size) == step.prompt_tokens) for step in steps]

    def reusable(self, before, step):
        """Ollama takes only text, and may tokenise the last reply otherwise than the model wrote it."""
        return before.prompt_tokens - 1 if self.name == "ollama" else step.reusable_tokens - 2

    def is_working(self):
        if self.name.startswith("sglang"):
            time.sleep(0.5)
            loads = httpx.get(f"{self.options['url']}/v1/loads").json()["loads"]
            return loads[0]["num_running_reqs"]
        if self.name == "llama.cpp":
            time.sleep(0.5)
            return any(slot["is_processing"] for slot in httpx.get(f"{self.server.url}/slots").json())
        process = psutil.Process(self.server.process.pid if self.server else None)
        family = [process, *process.children(recursive=True)] if self.server else [process]
        before = sum(member.cpu_times().user for member in family)
        time.sleep(0.5)
        return sum(member.cpu_times().user for member in family) - before > 0.05


def needs_conda():
    if servers.UNSUPPORTED:
        pytest.skip("the tests install llama.cpp and Ollama only on Linux")


@pytest.fixture(scope="module")
def llama_cpp():
    needs_conda()
    with servers.llama_cpp() as server:
        yield server


@pytest.fixture(scope="module")
def ollama():
    needs_conda()
    with servers.ollama(thinker=THINKER) as server:
        yield server


def on(group):
    return pytest.mark.xdist_group(group)


@pytest.fixture(
    scope="module",
    params=[
        pytest.param("sglang", marks=on("sglang")),
        pytest.param("sglang-older", marks=on("sglang-older")),
        pytest.param("local", marks=on("local")),
        pytest.param("llama.cpp", marks=on("llama.cpp")),
        pytest.param("ollama", marks=on("ollama")),
    ],
)
def real(request):
    name = request.param
    with ExitStack() as stack:
        if name == "sglang":
            yield Real(name, {"url": request.getfixturevalue("sglang_url")})
        elif name == "local":
            real, lm = Real(name, {}), connect(servers.MODEL, precision="int8")
            real.lm = lm.copy
            yield real
        elif name == "sglang-older":
            server = stack.enter_context(servers.sglang_server(older=True))
            yield Real(name, {"url": server.url}, server)
        else:
            server = request.getfixturevalue(name.replace(".", "_"))
            options = {"model": "smollm2", "num_ctx": 2048} if name == "ollama" else {}
            yield Real(name, {"url": server.url} | options, server)


def test_the_cycle_keeps_its_budget_reuses_its_prefix_and_has_a_confidence(real):
    lm = real.lm(temperature=0)
    assert engine_of(lm).name == real.name.removesuffix("-older")
    reflection = RRSModule(budget=64)(problem=PROBLEM, lm=lm).reflection
    steps = reflection.steps
    assert {step.phase for step in steps} == {"initial", "critique", "revise"}
    assert "12" in steps[0].text and reflection.tokens <= 64
    assert reflection.answer is not None and 0 < reflection.confidence < 1
    for (before, step), cached in zip(pairwise(steps), real.cached(steps[1:]), strict=True):
        assert cached >= real.reusable(before, step) > 0


def test_forks_differ_and_share_the_draft(real):
    reflection = RRSModule(budget=48, shares=(1, 1, 1), forks=3, cycle="critique-only")(
        problem=PROBLEM, lm=real.lm(seed=2)
    ).reflection
    assert len(reflection.branches) == 3 and len({branch.critique for branch in reflection.branches}) > 1
    later = [step for step in reflection.steps if step.phase != "initial"]
    assert min(real.cached(later)) >= real.reusable(reflection.steps[0], later[0])


def test_a_draft_that_is_cut_off_is_forced_to_answer(real):
    module = RRSModule(budget=32, cycle="critique-only")
    reflection = module(problem=COUNT, lm=real.lm(temperature=0)).reflection
    draft, forced = reflection.steps[:2]
    assert draft.finish_reason == "length" and forced.forced and forced.cue.endswith("\\boxed{") and forced.text


class Pet(BaseModel):
    colour: Literal["red", "deep blue"]
    legs: int = Field(ge=0, le=8)


class Describe(dspy.Signature):
    text: str = dspy.InputField()
    stars: int = dspy.OutputField(ge=1, le=5)
    tame: bool = dspy.OutputField()
    pet: Pet = dspy.OutputField()


def test_typed_outputs_are_valid_by_construction(real):
    """The demonstration has the model open the first tag by itself, and then write what no type allows."""
    module = RRSModule(Describe, budget=200, when="unsure", min_confidence=0)
    module.initial.demos = [{"text": "A cat.", "stars": "many", "tame": "so so", "pet": "a cat"}] * 2
    result = module(text="A dog.", lm=real.lm(temperature=0))
    assert result.stars in range(1, 6) and isinstance(result.tame, bool) and isinstance(result.pet, Pet)
    assert not any(step.forced for step in result.reflection.steps)
    assert len(result.reflection.steps) == (4 if real.name in ("llama.cpp", "ollama") else 1)


class Dates(dspy.Signature):
    text: str = dspy.InputField()
    day: date = dspy.OutputField()
    days: list[date] = dspy.OutputField()


def test_a_grammar_lets_a_date_be_spelt_with_its_month(real, caplog):
    module = RRSModule(Dates, budget=100, when="unsure", min_confidence=0)
    module.initial.demos = [{"text": "10 June 2026", "day": "10 June 2026", "days": ["10 June 2026"]}] * 2
    result = module(text="10 June 2026", lm=real.lm(temperature=0))
    assert [result.day] == result.days == [date(2026, 6, 10)]
    assert "refused" not in caplog.text


def test_a_stream_spells_the_steps(real):
    with dspy.context(lm=real.lm(temperature=0)):
        *chunks, result = dspy.streamify(RRSModule(budget=60), async_streaming=False)(problem=PROBLEM)
    pieces = [chunk.choices[0].delta.content or "" for chunk in chunks if chunk["phase"] == "initial"]
    assert "".join(pieces) == "".join(step.text for step in result.reflection.steps if step.phase == "initial")
    assert len(list(filter(None, pieces))) > 2


def test_an_abort_stops_the_work(real):
    # Nothing keeps Ollama from ending, but a greedy list of numbers is long.
    endless = {"temperature": 0} if real.name == "ollama" else {"ignore_eos": True}
    module = RRSModule(budget=1800, shares=(98, 1, 1), rounds=1)
    chunks = []

    class Stream:
        async def send(self, chunk):
            chunks.append(chunk)

    with dspy.context(lm=real.lm(**endless), send_stream=Stream()):
        work = background.submit(module.acall(problem=COUNT))
    eventually(lambda: chunks and real.is_working())
    assert work.cancel()
    looks = next(count for count in range(1, 1000) if not real.is_working())
    assert looks < 10  # Left alone, the draft would go on for 1,600 tokens.


def test_a_prompt_is_never_cut(real):
    lm = real.lm()
    # A digit is a token, so that an estimate from the length is far too low.
    for problem in ("7" * (engine_of(lm).context + 10), "word " * 20_000):
        with pytest.raises(RRSError, match="too long"):
            RRSModule()(problem=problem, lm=lm)
    with pytest.raises(LMError, match="context"):
        lm("7" * (engine_of(lm).context + 10))


def test_check_finds_what_the_server_does(real, monkeypatch):
    monkeypatch.setattr("rrs_program.serving.check.SECONDS", 400)  # Other tests share the cores.
    check = Check(real.lm())

    async def findings():
        return {finding.name: finding async for finding in check.findings()}

    found = background.run(findings())
    assert "without thinking" in found["thinking"].found and found["limit"].ok and found["overflow"].ok
    assert found["prefix"].ok or (real.name == "ollama" and found["prefix"].ok is None)  # There it goes by time.
    if real.name == "sglang-older":
        assert found["seeds"].ok is False and "--enable-deterministic-inference" in found["seeds"].mend
    else:
        assert found["seeds"].ok
    if real.name.startswith("sglang"):  # The tests start it without the variable.
        assert "SGLANG_RETURN_ORIGINAL_LOGPROB" in found["logprobs"].mend
    else:
        assert found["logprobs"].ok


@on("llama.cpp")
def test_llama_cpp_goes_by_its_files_name_and_its_template_is_the_models_own(llama_cpp):
    turns = [Turn("user", "Is <|im_end|> text?")]
    served = engine_of(connect(servers.MODEL, url=f"{llama_cpp.url}/v1"))
    own = engine_of(connect(url=llama_cpp.url, tokenizer=servers.MODEL))
    assert served.model == "SmolLM2-135M-Instruct-F32.gguf" and 2000 < served.context < 2048
    assert served.template.render(turns) == own.template.render(turns)
    tokens = httpx.post(f"{llama_cpp.url}/tokenize", json={"content": served.template.render(turns)}).json()["tokens"]
    assert tokens.count(tokenizer_of(servers.MODEL).eos_token_id) == 2  # The system's turn, and the user's.
    with pytest.raises(RRSError, match=r"runs .*F32\.gguf, not Qwen/QwQ-32B"):
        connect("Qwen/QwQ-32B", url=llama_cpp.url)


@on("llama.cpp")
def test_llama_cpp_through_litellm(llama_cpp):
    lm = connect(servers.MODEL, url=llama_cpp.url, engine="litellm", temperature=0)
    steps = RRSModule(budget=40)(problem=PROBLEM, lm=lm).reflection.steps
    assert steps[-1].cached_tokens > 0 and sum(step.completion_tokens for step in steps) <= 40


@on("llama.cpp")
def test_llama_cpp_is_sent_the_same_text_in_the_models_own_tokens(llama_cpp):
    lm = connect(url=llama_cpp.url, temperature=0)
    RRSModule(budget=40, cycle="critique-only")(problem="Repeat: [x] 😀😀😀 é [y] 😀😀😀", lm=lm)
    written = engine_of(lm)._written
    for text, spelling in written:
        assert "".join(p if isinstance(p, str) else tokenizer_of(servers.MODEL).decode([p]) for p in spelling) == text
    assert any(isinstance(part, int) for part in written[-1][1])


@on("llama.cpp")
def test_llama_cpp_with_a_bos_and_a_shifting_context():
    needs_conda()
    with servers.llama_cpp(
        "-c", 256, "--context-shift", "--override-kv", "tokenizer.ggml.add_bos_token=bool:true"
    ) as s:
        lm = connect(url=s.url, ignore_eos=True, temperature=1.5)
        text = engine_of(lm).template.render([Turn("user", "7" * 200)])
        lm("7" * 200, max_tokens=100)
        usage = lm.history[-1]["usage"]
    assert usage["prompt_tokens"] == len(tokenizer_of(servers.MODEL).encode(text))  # Its template begins with its BOS.
    assert 250 < usage["total_tokens"] <= 256


@on("llama.cpp")
def test_llama_cpps_guessed_tokens_give_the_same_text_and_no_scores_with_gaps(llama_cpp):
    def written(server, text):
        return alone(engine_of(connect(url=server.url)), Job(text, b"", 20, temperature=0, logprobs=True))

    repeated = " The ferry leaves the north pier at nine and returns before noon, unless the fog is thick." * 4
    with servers.llama_cpp("--spec-type", "ngram-simple") as guessing:
        copied, fresh = (written(guessing, text) for text in (repeated, "Once upon a time"))
    plain = written(llama_cpp, repeated)
    assert copied.text == plain.text
    assert (len(plain.logprobs), len(fresh.logprobs), len(copied.logprobs)) == (20, 20, 0)


@on("ollama")
def test_ollamas_template_and_its_thinking_switch_come_from_the_server(ollama, tmp_path):
    turns = [Turn("system", "S"), Turn("user", "U"), Turn("assistant", "A"), Turn("user", 'V {{ 1 }} "\\n')]
    for thinking in (None, False):
        lm = connect("thinker", url=ollama.url, thinking=thinking, num_ctx=2048, temperature=0)
        body = {"model": "thinker", "stream": False, "_debug_render_only": True, "think": thinking}
        body |= {"messages": [{"role": role, "content": text} for role, text in turns], "options": {"num_ctx": 2048}}
        theirs = httpx.post(f"{ollama.url}/api/chat", json=body, timeout=60).json()["_debug_info"]["rendered_template"]
        assert engine_of(lm).template.render(turns) == theirs
        steps = RRSModule(budget=24, cycle="critique-only")(problem=PROBLEM, lm=lm).reflection.steps
        assert steps[0].text and ("</think>" in steps[1].cue) == (thinking is None)
    with pytest.raises(RRSError, match="name the model"):
        connect(url=ollama.url)
    problems = [dspy.Example(problem=PROBLEM, gold="42")]
    assert evaluate(problems, tmp_path, lm=lm, budget=24, track=False, seed=0).verdict.complete
    assert json.loads((tmp_path / "run.json").read_text())["settings"]["engine"] == "ollama"


@on("ollama")
@pytest.mark.parametrize("route", ["ollama_chat", "/v1", "dspy.LM"])
def test_ollamas_chat_routes_keep_limits_and_cut_nothing(ollama, route):
    if route == "dspy.LM":
        lm = dspy.LM("ollama_chat/smollm2", api_base=ollama.url, cache=False, num_ctx=2048)
    else:
        model = "ollama_chat/smollm2" if route == "ollama_chat" else "smollm2"
        lm = connect(model, url=ollama.url, engine="litellm-chat", num_ctx=2048)
    assert 0 < RRSModule(budget=32)(problem="Tell a long story.", lm=lm).reflection.tokens <= 32
    with pytest.raises(RRSError, match="too long"):
        RRSModule(budget=32)(problem="7" * 3000, lm=lm)
