"""Answer cases by one method, and keep each reply in a file, so that a run resumes."""

import asyncio
import json
from pathlib import Path
from typing import Any

import dspy
from dspy.utils.exceptions import AdapterParseError
from pydantic_core import to_jsonable_python

from experiments.typed.tasks import Case
from rrs_program import RRSModule
from rrs_program.engines.client import derive
from rrs_program.writing.replay import Replay

TOKENS = 512
CONCURRENCY = 30
METHODS = {
    "predict": lambda signature: dspy.Predict(signature, max_tokens=TOKENS),
    "chain-of-thought": lambda signature: dspy.ChainOfThought(signature, max_tokens=TOKENS),
    "rrs": lambda signature: RRSModule(signature, budget=TOKENS),
    "rrs-auto": lambda signature: RRSModule.auto(signature, budget=TOKENS),
}


def stored(path: Path) -> dict[tuple[str, str], dict[str, Any]]:
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    return {(reply["id"], reply["method"]): reply for reply in map(json.loads, lines)}


async def answer_all(cases: list[Case], methods: list[str], lm: dspy.LM, path: Path) -> None:
    """A case's methods run one after another, so that the later ones find its prompt cached."""
    done = stored(path)
    slots = asyncio.Semaphore(CONCURRENCY)
    path.parent.mkdir(parents=True, exist_ok=True)

    async def work(case: Case) -> None:
        replay = Replay(case.id)  # So RRS's methods share one draft.
        async with slots:
            for method in methods:
                if (case.id, method) not in done:
                    with replay.share():
                        reply = await answer(case, method, lm)
                    with path.open("a", encoding="utf-8") as file:
                        file.write(json.dumps(reply) + "\n")

    await asyncio.gather(*map(work, cases))


async def answer(case: Case, method: str, lm: dspy.LM) -> dict[str, Any]:
    lm = lm.copy(seed=derive(case.id))
    reply: dict[str, Any] = {"id": case.id, "method": method, "outputs": None}
    with dspy.context(lm=lm), dspy.track_usage() as usage:
        try:
            prediction = await METHODS[method](case.signature).acall(**case.inputs)
        except AdapterParseError as error:
            prediction = None
            reply["error"] = str(error)
    reflection = getattr(prediction, "reflection", None)
    if reflection:
        reply["reflection"] = reflection.toDict()
    if prediction is not None and (reflection is None or reflection.answered):
        reply["outputs"] = to_jsonable_python({name: prediction[name] for name in case.signature.output_fields})
    totals = usage.get_total_tokens().values()
    reply["tokens"] = reflection.tokens if reflection else sum(total["completion_tokens"] for total in totals)
    return reply


def draft_outputs(case: Case, reply: dict[str, Any]) -> dict[str, Any] | None:
    name, *others = case.signature.output_fields
    answer = reply["reflection"]["initial_answer"]
    return answer if others or answer is None else {name: answer}
