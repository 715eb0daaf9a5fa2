"""The local engine with 8 problems at once, beside one at a time."""

import time

import dspy

from experiments.speed.common import spread
from rrs_program import RRSModule, connect, load_problems
from rrs_program.engines.bridge import engine_of
from rrs_program.settings import PAPER_SHARES


def measure(options):
    lm = connect(options.model, ignore_eos=True, seed=options.seed)
    module, template = RRSModule(budget=options.budget, shares=PAPER_SHARES), engine_of(lm).template
    problems, excess = load_problems("practice", limit=8), []

    def rate(threads, run):
        # Each run has problems of its own, so that it finds no earlier run's prompts cached.
        batch = [{"problem": f"{run}{threads}. {example.problem}"} for example in problems]
        start = time.perf_counter()
        with dspy.context(lm=lm):
            results = module.batch(batch, num_threads=threads, disable_progress_bar=True, timeout=0)
        seconds = time.perf_counter() - start
        for result in results:
            for step in result.reflection.steps[1:]:
                excess.append(step.prompt_tokens - step.cached_tokens - len(template.encode(step.cue)) // 4)
        return sum(result.reflection.tokens for result in results) / seconds

    pairs = [(rate(8, run), rate(1, run)) for run in range(min(3, options.repeats))]
    yield "8 at once over one at a time: " + spread([a / b for a, b in pairs])
    yield "{:.0f} and {:.0f} tokens/s in the last pair".format(*pairs[-1])
    yield f"a later request prefilled at most {max(excess)} beyond its inserted tokens"
