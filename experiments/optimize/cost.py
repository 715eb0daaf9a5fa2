"""The tokens that a search generates, beside DSPy's optimisers with the same candidates and the same problems."""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dspy

from experiments import servers
from experiments.optimize.peers import PEERS, Examples, Texts, try_on_test
from experiments.rules import sql
from rrs_program import compile_wording
from rrs_program.optimize.changes import from_library

PROBLEMS, BUDGET = 30, 512


def measure(folder: Path, lm: dspy.LM, out: Path) -> dict[str, int]:
    """It resumes from `out`."""
    examples = sql.examples(folder, "tune") + sql.examples(folder, "test")
    examples = sorted(examples, key=lambda example: len(example.tables))[:PROBLEMS]
    own = out / "search.json"
    if not own.exists():
        out.mkdir(parents=True, exist_ok=True)
        own.write_text(json.dumps(_searched(examples, lm)), encoding="utf-8")
    searched = json.loads(own.read_text(encoding="utf-8"))
    by_id = {example.id: example for example in examples}
    parts = {name: [by_id[key] for key in keys] for name, keys in searched["split"].items()}
    candidates = [change.texts for change in from_library(["critique", "revise"])]

    dspy.configure_cache(disk_cache_dir=str(out / "peers"))
    with ThreadPoolExecutor() as pool:
        spent = {name: pool.submit(_tokens_of, name, lm, candidates, parts) for name in PEERS}
    tokens = {name: future.result() for name, future in spent.items()}
    return {"candidates": len(candidates), "rrs": searched["tokens"], **tokens}


def _searched(examples: Examples, lm: dspy.LM) -> dict[str, Any]:
    with TemporaryDirectory() as out:  # Requests that were replayed would not count.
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
    return {"split": compiled.split, "tokens": compiled.generated_tokens}


def _tokens_of(peer: str, lm: dspy.LM, candidates: list[Texts], parts: dict[str, Examples]) -> int:
    """Each distinct request counts once, as with DSPy's default cache. So a peer too writes each draft once."""
    own = lm.copy(cache=True, max_tokens=BUDGET)
    with dspy.context(lm=own):
        winner = PEERS[peer](candidates, parts["train"], parts["validation"])
        try_on_test(winner, parts["test"])
    replies = {str(entry["messages"]): entry["outputs"][0] for entry in own.history}
    tokenizer = servers.tokenizer_of(servers.THINKING_MODEL)  # A reply from the cache has no count.
    return sum(len(tokenizer.tokenize(reply)) for reply in replies.values())
