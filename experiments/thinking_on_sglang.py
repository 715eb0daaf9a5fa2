"""SmolLM3 on real SGLang on the CPU, with the server's reasoning parser off and on. It needs about 16 GB.

python -m experiments.thinking_on_sglang
"""

import dspy

from experiments import servers
from rrs_program import RRSModule, connect

PROBLEM = "What is 12 times 3?"
FLAGS = ("--model-path", servers.THINKING_MODEL, "--model-impl", "transformers", "--max-total-tokens", "2048")


def cycles(*parser):
    """By engine: a greedy cycle's answers, and the tokens and text of each step."""
    found = {}
    with servers.sglang_server(*FLAGS, *parser) as server:
        for engine, thinking, budget in (("sglang", True, 96), ("litellm-chat", False, 64)):
            lm = connect(servers.THINKING_MODEL, url=server.url, engine=engine, thinking=thinking, temperature=0)
            with dspy.context(lm=lm):
                reflection = RRSModule(budget=budget, shares=(2, 1, 1), system="Be brief.")(problem=PROBLEM).reflection
            for step in reflection.steps:
                cached = f"{step.cached_tokens} cached of {step.reusable_tokens} reusable"
                print(f"{engine}, {' '.join(parser) or 'no parser'}: {step.title}, {cached}: {step.text!r}", flush=True)
            found[engine] = reflection.initial_answer, reflection.answer, [s.text.strip() for s in reflection.steps]
    return found


if __name__ == "__main__":
    plain, parsed = cycles(), cycles("--reasoning-parser", "qwen3")
    for engine in plain:
        print(f"{engine}: {'the same' if plain[engine] == parsed[engine] else 'DIFFERENT'}, answer {plain[engine][1]}")
    raise SystemExit(plain != parsed)
