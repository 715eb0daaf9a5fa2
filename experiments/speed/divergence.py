"""How far the 8-bit model's next-token distributions lie from those of transformers in bfloat16."""

import asyncio

import numpy as np
import torch
from torch.nn.functional import kl_div, linear
from transformers import AutoModelForCausalLM

from experiments.servers import THINKING_MODEL
from rrs_program import background, connect, load_problems
from rrs_program.engines.base import Job
from rrs_program.engines.bridge import engine_of
from rrs_program.engines.local.attention import Span
from rrs_program.engines.templates.template import Turn, unpack


def reference():
    network = AutoModelForCausalLM.from_pretrained(THINKING_MODEL, dtype=torch.bfloat16)
    for layer in network.modules():
        if isinstance(layer, torch.nn.Linear):
            # What bfloat16 hardware computes: sums in float32, rounded once. A CPU without it is far faster this way.
            layer.forward = lambda x, layer=layer: linear(x.float(), layer.weight.float()).bfloat16()
    return network


@torch.inference_mode()
def measure(options):
    engine = engine_of(connect(THINKING_MODEL, precision="int8"))
    # Short system messages, so that the time goes to the model's own text: half of it thinking.
    problems = load_problems("practice")[4:12]
    turns = [
        [Turn("system", f"Be exact. /{'no_' * (n // 4)}think"), Turn("user", p.problem)] for n, p in enumerate(problems)
    ]
    jobs = [Job("", engine.template.encode(engine.template.render(t)), 192, 0.6, 0.95, seed=0) for t in turns]

    async def written(job):
        return [completion async for completion in engine.generate(job)][-1].ids

    async def together():
        return await asyncio.gather(*map(written, jobs))

    texts = background.run(together())
    model, network, divergences, agreements = engine._scheduler._model, reference(), [], []
    for job, text in zip(jobs, texts, strict=True):
        ids, count = unpack(job.ids + text)[:-1], len(text) // 4
        ours = model.forward([Span(ids, np.arange(len(ids)), count)], model.allocate(len(ids))).log_softmax(-1)
        theirs = network(torch.tensor([ids]), logits_to_keep=count).logits[0].float().log_softmax(-1)
        divergences += kl_div(ours, theirs, reduction="none", log_target=True).sum(-1).tolist()
        agreements += (ours.argmax(-1) == theirs.argmax(-1)).tolist()
    yield f"mean KL {np.mean(divergences):.4f} over {len(divergences)} tokens"
    yield f"the same top token {np.mean(agreements):.1%} of the time"
