"""Each move beside the same strategy without it, and beside the cheapest thing that could explain its gain."""

import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import dspy

from experiments.rules import sql
from experiments.servers import THINKING_MODEL
from rrs_program import Candidate, RRSModule, Search, connect, evaluate, load_problems
from rrs_program.evaluation.runs import Run
from rrs_program.strategies import draft_only
from rrs_program.strategies.auto import EXIT_AT
from rrs_program.strategies.race import race

_SMALL_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_RACERS = 3


class Outcome(NamedTuple):
    method: str
    id: str
    right: bool
    tokens: int
    seconds: float | None = None


@dataclass
class Trials:
    """Each public method tries one move. In its outcomes, the strategy that has the move bears the same name."""

    folder: Path
    gsm8k: str
    out: Path

    def tools(self) -> Iterator[Outcome]:
        problems = load_problems(f"bbh_word_sorting={self.folder / 'bbh_word_sorting.json'}", limit=24)
        options: dict[str, Any] = {"when": "unsure", "evidence": ["critique"]}
        variants = {"tools": RRSModule(tools=["python"], **options), "no tools": RRSModule(**options)}
        methods = ["rrs", "base-forced", "program"]
        yield from self._evaluated("tools", problems, lm=_smollm3(), budget=768, methods=methods, variants=variants)

    def critic(self) -> Iterator[Outcome]:
        problems = load_problems(self.gsm8k, limit=40)
        small = connect(_SMALL_MODEL, precision="int8")
        large = _smollm3()
        helped = RRSModule()
        helped.critique.lm = large
        variants = {"critic": helped, "own critique": RRSModule()}
        methods = ["rrs", "base-forced"]
        yield from self._evaluated("critic", problems, lm=small, budget=768, methods=methods, variants=variants)
        for outcome in self._evaluated("critic-alone", problems, lm=large, budget=768, methods=["base-forced"]):
            yield outcome._replace(method="critic's draft")

    def thinking(self) -> Iterator[Outcome]:
        variants = {
            "thinking": RRSModule(when="unsure", evidence=["thinking"]),
            "drafts": RRSModule(when="unsure", evidence=["draft"] * 6),
        }
        task = {"signature": sql.Query, "metric": sql.is_right, "verifier": sql.query_runs}
        options = {"lm": _smollm3(), "budget": 1536, "methods": ["rrs", "base-forced"], "variants": variants}
        yield from self._evaluated("thinking", sql.examples(self.folder, "tune"), **task, **options)

    def exit(self) -> Iterator[Outcome]:
        """A draft that pauses draws other tokens than one that does not. So `same draft` pauses, and is never sure."""
        thresholds = {"exit": EXIT_AT, "same draft": 1.0, "whole": None}
        methods = {name: RRSModule(strategy=draft_only, exit_at=at, budget=2048) for name, at in thresholds.items()}
        problems = load_problems(self.gsm8k, limit=16)
        yield from self._evaluated("exit", problems, lm=_smollm3(thinking=True), budget=2048, methods=methods)

    def race(self) -> Iterator[Outcome]:
        """A race is meant to save time, so the calls are made one at a time, each with its prompt cached."""
        task: dict[str, Any] = {"signature": sql.Query, "verifier": sql.query_runs, "budget": 256}
        modules = {"race": RRSModule(strategy=race(_RACERS), **task), "in turn": RRSModule(strategy=_in_turn, **task)}
        warm_up = RRSModule(sql.Query, strategy=draft_only, budget=16)
        lm = _smollm3()
        for example in sql.examples(self.folder, "tune")[:16]:
            warm_up(**example.inputs(), lm=lm)
            for name, module in modules.items():
                start = time.perf_counter()
                result = module(**example.inputs(), lm=lm, config={"seed": 0})
                seconds = time.perf_counter() - start
                is_right = result.reflection.answered and sql.is_right(example, result)
                yield Outcome(name, example.id, is_right, result.reflection.tokens, seconds)

    def _evaluated(self, name: str, problems: list[dspy.Example], **options: Any) -> Iterator[Outcome]:
        evaluate(problems, self.out / name, seed=0, concurrency=40, track=False, **options)
        for result in Run(self.out / name).results():
            if result.status != "ok":
                raise SystemExit(f"A result is an error: {result.error}. Run the command again.")
            yield Outcome(result.variant or result.method, result.problem_id, bool(result.correct), result.tokens)


async def _in_turn(search: Search) -> Candidate:
    for _ in range(_RACERS):
        draft = await search.draft()
        if draft.holds:
            break
    return draft


def _smollm3(thinking: bool = False) -> dspy.LM:
    return connect(THINKING_MODEL, precision="int8", thinking=thinking)
