"""The tokens that later phases prefill, beside what was inserted and beside three stock predictors."""

import logging
from contextlib import suppress

import dspy
from dspy.utils.exceptions import AdapterParseError

from experiments.speed.common import flush
from rrs_program import RRSModule, connect
from rrs_program.engines.bridge import engine_of

PROBLEM = "What is the sum of the first 40 odd numbers?"


def measure(options):
    logging.getLogger("dspy").setLevel(logging.ERROR)
    lm = connect(url=options.url, ignore_eos=True, temperature=1.0, seed=options.seed)
    template = engine_of(lm).template
    for length in (100, 1000):
        cap = min(length + 64, length * 4 // 3)  # With the reserve for a forced answer.
        flush(options.url)
        with dspy.context(lm=lm):
            steps = RRSModule(budget=cap + 48, shares=(cap, 24, 24))(problem=PROBLEM).reflection.steps
        draft, *later = steps
        prefilled = sum(step.prompt_tokens - step.cached_tokens for step in later)
        inserted = sum(len(template.encode(step.cue)) // 4 for step in later)
        critique = next(step.text for step in later if step.phase == "critique")
        stock(lm, "Another problem.", "Another draft.", "Another critique.")  # Their system prompts are then cached.
        theirs = stock(lm, PROBLEM, draft.text, critique)
        yield (
            f"a draft of {draft.completion_tokens}: {prefilled} prefilled, {inserted} inserted, {len(later)} requests; "
            f"stock predictors {theirs}, {theirs / prefilled:.1f} times as many"
        )


def stock(lm, problem, draft, critique):
    """What the second and third of three stock predictors prefill, given the same texts."""
    calls = {
        "problem -> draft": {"problem": problem},
        "problem, draft -> critique": {"problem": problem, "draft": draft},
        "problem, draft, critique -> answer": {"problem": problem, "draft": draft, "critique": critique},
    }
    counts = []
    for signature, inputs in calls.items():
        lm.history.clear()
        with dspy.context(lm=lm), suppress(AdapterParseError):
            dspy.Predict(signature, max_tokens=1)(**inputs)
        usage = lm.history[0]["response"].usage
        counts.append(usage.input_tokens - usage.cache_read_tokens)
    return sum(counts[1:])
