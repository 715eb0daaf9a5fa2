"""Take problems as the Python API is given them: sources, loaded examples, or a user's own `dspy.Example`s."""

from collections.abc import Sequence
from pathlib import Path

import dspy

from rrs_program.errors import InputError
from rrs_program.evaluation.data.problems import load_problems
from rrs_program.tasks import task_for_kind

Problems = str | Path | Sequence[str | Path | dspy.Example]


def gather(problems: Problems, limit: int | None = None) -> list[dspy.Example]:
    given = [problems] if isinstance(problems, str | Path) else list(problems)
    examples = [_complete(item, n) for n, item in enumerate(given) if isinstance(item, dspy.Example)][:limit]
    for source in given:
        if not isinstance(source, dspy.Example):
            examples += load_problems(source, limit=limit)
    if not examples:
        raise InputError("there are no problems")
    seen = set()
    for example in examples:
        if (key := (example.benchmark, example.id)) in seen:
            raise InputError(f"problem {example.id} of {example.benchmark} is given twice; do two files share a name?")
        seen.add(key)
    return examples


def _complete(example: dspy.Example, index: int) -> dspy.Example:
    problem, gold = example.get("problem", example.get("question")), example.get("gold", example.get("answer"))
    kind = example.get("kind", "math")
    if not isinstance(problem, str) or not problem.strip() or (task_for_kind(kind).has_gold and gold in (None, "")):
        raise InputError(f"example {index} needs a `problem` (or `question`) and a `gold` (or `answer`)")
    fields = {"id": str(example.get("id", index)), "benchmark": example.get("benchmark", "problems"), "kind": kind}
    return example.copy(problem=problem, gold=None if gold is None else str(gold), **fields).with_inputs("problem")
