"""The time that eight sentence rules add to a draft of about 300 tokens."""

import time
from argparse import Namespace
from collections.abc import Iterator

from experiments.speed.bench import loaded
from experiments.speed.common import spread
from rrs_program import Reflection, RRSModule
from rrs_program.strategies import draft_only

SIGNATURE = "request -> response"
REQUEST = "Write a letter of about 240 words to a customer whose bicycle will be delivered two weeks late."
RULES = (
    "The tone is polite throughout.",
    "The letter apologises for the delay.",
    "The letter gives a reason for the delay.",
    "The letter says when the bicycle will arrive.",
    "The letter offers a way to get in touch.",
    "The language is plain enough for any customer.",
    "The letter keeps to the subject of the order.",
    "The letter ends with a greeting and a name.",
)


def timed(module: RRSModule) -> tuple[float, Reflection]:
    bench = loaded()
    bench.forget()
    start = time.perf_counter()
    reflection = module(request=REQUEST, lm=bench.lm).reflection
    return time.perf_counter() - start, reflection


def measure(options: Namespace) -> Iterator[str]:
    plain = RRSModule(SIGNATURE, strategy=draft_only, budget=1024)
    checked = RRSModule(SIGNATURE, rules=list(RULES), probe_threshold=1e-9, budget=1024)  # So nothing is repaired.
    ratios = []
    for _ in range(options.repeats):
        alone, draft = timed(plain)
        with_rules, reflection = timed(checked)
        first, *probes = reflection.steps
        assert first.text == draft.steps[0].text
        assert [step.phase for step in probes] == ["probe"] * len(RULES)
        ratios.append(with_rules / alone)
    yield f"with the rules over without: {spread(ratios)}"
    computed = sum(step.prompt_tokens - step.cached_tokens for step in probes)
    yield f"the draft wrote {draft.tokens} tokens in {alone:.1f} s; the probes read {computed} new ones"
