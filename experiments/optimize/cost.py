"""The tokens that a search generates, beside DSPy's optimisers with the same candidates and the same problems."""

from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import dspy

from experiments.optimize.peers import PEERS, Examples, Texts, try_on_test
from experiments.rules import sql
from rrs_program import compile_wording
from rrs_program.optimize.changes import from_library

PROBLEMS, BUDGET = 30, 512


def measure(folder: Path, lm: dspy.LM) -> dict[str, int]:
    examples = sql.examples(folder, "tune") + sql.examples(folder, "test")
    examples = sorted(examples, key=lambda example: len(example.tables))[:PROBLEMS]
    with TemporaryDirectory() as out:
        compiled = compile_wording(
            examples,
            Path(out, "sql.json"),
            signature=sql.Query,
            metric=sql.is_right,
            verifier=sql.query_runs,
            when="unsure",
            optimizer="library",
            max_trials=10_000,
            lm=lm,
            budget=BUDGET,
            seed=0,
            concurrency=32,
            track=False,
        )
    by_id = {example.id: example for example in examples}
    parts = {name: [by_id[key] for key in keys] for name, keys in compiled.split.items()}
    candidates = [change.texts for change in from_library(["critique", "revise"])]

    dspy.configure_cache(enable_disk_cache=False)
    with ThreadPoolExecutor() as pool:
        spent = {name: pool.submit(_tokens_of, name, lm, candidates, parts) for name in PEERS}
    tokens = {name: future.result() for name, future in spent.items()}
    return {"candidates": len(candidates), "rrs": compiled.generated_tokens, **tokens}


def _tokens_of(peer: str, lm: dspy.LM, candidates: list[Texts], parts: dict[str, Examples]) -> int:
    """With DSPy's cache on, as it is by default, so a peer too writes each draft once."""
    own = lm.copy(cache=True, max_tokens=BUDGET, rollout_id=list(PEERS).index(peer))
    with dspy.context(lm=own):
        winner = PEERS[peer](candidates, parts["train"], parts["validation"])
        try_on_test(winner, parts["test"])
    return sum(entry["usage"].get("completion_tokens", 0) for entry in own.history)
