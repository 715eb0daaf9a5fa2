"""The local engine on an NVIDIA GPU, with small random weights."""

from itertools import pairwise
from typing import Literal

import dspy
import pytest
import torch
import transformers
from dspy import lm15

from rrs_program import RRSModule, connect
from rrs_program.engines.local import LocalEngine
from rrs_program.engines.local.model import Model
from rrs_program.engines.templates.template import unpack
from rrs_program.errors import InputError
from rrs_program.serving import gpus
from tests.engines.local.jobs import ENDLESS, alone, job, noise, together

pytestmark = pytest.mark.cuda
SHARES = (1, 1, 1)  # Random weights never end a draft.


@pytest.fixture(scope="module")
def wide(make_tiny, tokenizer):
    """SmolLM3's heads, which are wide enough for CUDA's fused attention kernels."""
    return make_tiny(
        "smollm3",
        hidden_size=2048,
        intermediate_size=1024,
        num_hidden_layers=4,
        num_attention_heads=16,
        num_key_value_heads=4,
        head_dim=128,
        max_position_embeddings=32768,
        initializer_range=0.02,
        dtype="bfloat16",
        pad_token_id=None,
        bos_token_id=None,
        eos_token_id=tokenizer.eos_token_id,
    )


def test_a_model_goes_to_the_gpu_in_its_own_precision(wide):
    model = Model(wide)
    assert {parameter.device.type for parameter in model.network.parameters()} == {"cuda"}
    assert (model.precision, model.allocate(8).device.type) == ("bfloat16", "cuda")
    with pytest.raises(InputError, match="int8 is for a CPU"):
        Model(wide, torch.int8)


@pytest.mark.parametrize(("precision", "error"), [("float32", 0.001), ("float16", 0.03), ("bfloat16", 0.2)])
def test_a_batch_scores_its_tokens_as_transformers_does(wide, precision, error):
    engine = LocalEngine(wide, precision=precision, capacity=20_000)
    network = transformers.AutoModelForCausalLM.from_pretrained(wide, dtype=torch.float32, use_kernels=False)
    network.cuda()
    prompts = [noise(length) for length in (1, 19, 1025, 3000)]
    results = together(engine, *(job(prompt, 1, logprobs=True, extra=ENDLESS) for prompt in prompts))
    for prompt, done in zip(prompts, results, strict=True):
        with torch.inference_mode():
            expected = network(torch.tensor([prompt], device="cuda")).logits[0, -1].log_softmax(dim=-1)
        (token,), ((_, logprob),) = unpack(done.ids), done.logprobs
        assert logprob == pytest.approx(expected[token].item(), abs=error)
        assert logprob == pytest.approx(expected.max().item(), abs=error)


def test_the_cycle_and_its_forks_reuse_their_prefix(wide):
    lm = connect(wide, seed=1)
    steps = RRSModule(budget=96, shares=SHARES)(problem="What is 17 * 23?", lm=lm).reflection.steps
    assert {step.phase for step in steps} == {"initial", "critique", "revise"}
    assert all(step.cached_tokens >= before.prompt_tokens for before, step in pairwise(steps))
    forked = RRSModule(budget=384, shares=SHARES, forks=4)(problem="What is 17 * 23?", lm=lm).reflection
    assert len({branch.critique for branch in forked.branches}) == 4


def test_a_grammar_gets_a_typed_answer_from_random_weights(wide):
    class Verdict(dspy.Signature):
        claim: str = dspy.InputField()
        verdict: Literal["true", "false"] = dspy.OutputField()

    result = RRSModule(Verdict, budget=256)(claim="Water is wet.", lm=connect(wide, seed=1))
    assert result.verdict in ("true", "false")


def test_a_full_gpu_fails_the_job_and_not_the_engine(wide):
    engine = LocalEngine(wide, capacity=20_000)
    before = alone(engine, job(noise(9)))
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction(0.0)
    try:
        (failure,) = together(engine, job(noise(15_000, 1)))
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert isinstance(failure, lm15.ServerError)
    assert "ran out of memory" in str(failure)
    assert alone(engine, job(noise(9))).text == before.text


def test_a_writer_and_a_critic_share_a_gpu(wide, tiny):
    module = RRSModule(budget=96, shares=SHARES)
    module.critique.lm = connect(tiny)
    steps = module(problem="What is 17 * 23?", lm=connect(wide)).reflection.steps
    assert {step.phase for step in steps} == {"initial", "critique", "revise"}


def test_serve_reads_the_real_driver():
    (devices,) = gpus.assign(1, 1)
    assert len(devices.split(",")) == torch.cuda.device_count()
    assert gpus.unmet_needs([devices]) == []
