"""The time to the first token of a long prompt whose beginning came in an earlier call, beside a cold one."""

from argparse import Namespace
from collections.abc import Iterator

from experiments.speed.bench import loaded
from experiments.speed.common import spread
from rrs_program import load_problems
from rrs_program.engines.base import Job
from rrs_program.engines.templates.template import pack, unpack

SHARED, OWN = 1500, 500


def measure(options: Namespace) -> Iterator[str]:
    bench = loaded()
    text = "\n".join(example.problem for example in load_problems("practice"))
    ids = unpack(bench.engine.template.encode(text * 3))
    first = ids[: SHARED + OWN]
    second = ids[:SHARED] + ids[1 : OWN + 1]
    ratios = []
    for _ in range(options.repeats):
        bench.forget()
        cold = bench.timed(Job("", pack(first), 1))
        warm = bench.timed(Job("", pack(second), 1))
        ratios.append(warm.seconds / cold.seconds)
    yield f"warm over cold: {spread(ratios)}"
    cached = warm.completions[0].cached_tokens
    yield f"{warm.seconds:.1f} and {cold.seconds:.1f} s in the last pair, with {cached} of {len(second)} tokens cached"
