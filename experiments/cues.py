"""Compare wordings, placements and reopened thinking on SmolLM3, on the same drafts. It resumes if run again.

    python -m experiments.cues gsm8k math500

It takes each source's last problems, since the measured runs take the first.
"""

import argparse
from collections import defaultdict
from statistics import fmean

from experiments.servers import THINKING_MODEL
from rrs_program import RRSModule, connect, evaluate, load_problems
from rrs_program.evaluation.runs.store import Run
from rrs_program.integrations.loading import with_defaults
from rrs_program.migrations.defaults import defaults_of


def variants(thinking):
    brief = RRSModule()
    full = with_defaults(brief, defaults_of({"format_version": 1}))
    found = {"full-inline": full, "brief-inline": brief, "brief-turn": brief}
    if thinking:
        found |= {"full-inline-reopened": found.pop("full-inline"), "full-turn": full, "brief-turn-reopened": brief}
    return {
        name: module.with_options(placement=name.split("-")[1], reopen_thinking=name.endswith("reopened"))
        for name, module in found.items()
    }


def concluded(result, phase):
    """Whether the model ended the phase by itself, with nothing forced."""
    steps = [step for step in result.steps if step.phase == phase]
    return bool(steps) and steps[-1].finish_reason == "stop" and not steps[-1].forced


def table(folder):
    by_variant = defaultdict(list)
    for result in Run(folder).results():
        by_variant[result.variant].append(result)
    for name, results in sorted(by_variant.items()):
        tokens = fmean(sum(s.completion_tokens for s in result.steps if s.phase != "initial") for result in results)
        critiques, revisions = (sum(concluded(result, phase) for result in results) for phase in ("critique", "revise"))
        wrong = [result.correct for result in results if not result.initial_correct]
        right = [result.correct for result in results if result.initial_correct]
        print(
            f"{name:22} of {len(results)}, {critiques} critiques and {revisions} revisions concluded; {tokens:.0f} "
            f"tokens; fixed {sum(wrong)} of {len(wrong)}, broke {len(right) - sum(right)} of {len(right)}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("sources", nargs="+")
    sources = [load_problems(source) for source in parser.parse_args().sources]
    for thinking, count in ((True, 4), (False, 6)):
        folder = f"runs/cues-{'thinking' if thinking else 'no-thinking'}"
        evaluate(
            [problem for problems in sources for problem in problems[-count:]],
            folder,
            lm=connect(THINKING_MODEL, precision="int8", thinking=thinking),
            methods=["rrs"],
            variants=variants(thinking),
            budget=1536,
            shares=(60, 20, 20),
            seed=0,
            concurrency=12,
            track=False,
        )
        print(folder)
        table(folder)
