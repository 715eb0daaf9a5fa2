"""Take problems as the Python API is given them: sources, loaded examples, or a user's own `dspy.Example`s.

Each becomes an example with `id`, `benchmark`, `kind`, and `problem` and `gold` as text. If its task is an `OwnTask`,
it also has that as `task`, and what the user gave as `given`: so the user's fields may have any names.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, time
from pathlib import Path
from typing import Any

import dspy
from pydantic import BaseModel

from rrs_program.errors import InputError
from rrs_program.evaluation.data.benchmarks import find_benchmark
from rrs_program.evaluation.data.problems import load_problems
from rrs_program.tasks import MATHEMATICS, OWN, TASKS, Metric, OwnTask, task_for_kind, task_of
from rrs_program.tasks.builtin import KINDS, builtin_task
from rrs_program.tasks.own import ASK_FOR_METRIC
from rrs_program.tasks.values import beyond_comparison, plain

Problems = str | Path | Sequence[str | Path | dspy.Example]
_NAMES = ("id", "benchmark", "kind")


@dataclass(frozen=True, eq=False)
class Asking:
    """What the user said of the task. What is left out is each problem's own."""

    signature: str | type[dspy.Signature] | None = None
    metric: Metric | None = None
    sandbox: bool = True
    _tasks: dict[str, OwnTask | None] = field(default_factory=dict)

    def task_for(self, kind: str) -> OwnTask | None:
        """None for mathematics and code that RRS grades itself."""
        kind = kind if self.signature is None else OWN
        if kind not in self._tasks:
            task = builtin_task(kind, self.sandbox) if kind in KINDS else None
            if self.signature is not None:
                task = OwnTask(self.signature, self.metric)
            elif self.metric:
                task = (
                    replace(task, metric=self.metric) if task else OwnTask(task_for_kind(kind).signature, self.metric)
                )
            self._tasks[kind] = task
        return self._tasks[kind]


def gather(problems: Problems, limit: int | None = None, asking: Asking | None = None) -> list[dspy.Example]:
    asking = asking or Asking()
    items = listed(problems)
    given = list(enumerate([item for item in items if isinstance(item, dspy.Example)][:limit]))
    for source in items:
        if not isinstance(source, dspy.Example):
            given += enumerate(load_problems(source, signature=asking.signature, limit=limit))
    if not given:
        raise InputError("there are no problems")

    examples = []
    for index, example in given:
        task = asking.task_for(str(example.get("kind")))
        if task is None or (asking.signature is None and task.kind == OWN):
            example = _complete(example, index, task is None)
        examples.append(taken_in(example, task, index) if task else example)
    seen = set()
    for example in examples:
        if (key := (example.benchmark, example.id)) in seen:
            raise InputError(f"problem {example.id} of {example.benchmark} is given twice; do two files share a name?")
        seen.add(key)
    return examples


def signature_of(program: dspy.Module, problems: Problems) -> type[dspy.Signature] | None:
    """A whole program's own, or else one with the inputs and labels of the first example."""
    signature: Any = getattr(program, "signature", None)
    if hasattr(signature, "input_fields"):
        return None if list(signature.fields) == ["problem", "answer"] else signature
    first = next(iter(listed(problems)), None)
    if not isinstance(first, dspy.Example) or first.get("kind") in (*KINDS, *(task.kind for task in TASKS)):
        return None
    if not first._input_keys:
        raise InputError("say which fields the program takes: call .with_inputs(...) on examples, or give a signature")
    labels = [name for name in first.labels() if name not in (*_NAMES, "reflection")] or ["output"]
    fields = {name: (Any, dspy.InputField()) for name in first.inputs()}
    kinds = {name: type(first[name]) if isinstance(first.get(name), BaseModel) else Any for name in labels}
    return dspy.make_signature(fields | {name: (kind, dspy.OutputField()) for name, kind in kinds.items()})


def listed(problems: Problems) -> list[Any]:
    items = [problems] if isinstance(problems, str | Path | dspy.Example) else list(problems)
    if odd := [item for item in items if not isinstance(item, str | Path | dspy.Example | Mapping)]:
        raise InputError(f"a problem must be a dspy.Example, a dict or the name of a source, not {odd[0]!r:.80}")
    return [dspy.Example(dict(item)) if isinstance(item, Mapping) else item for item in items]


def taken_in(given: dspy.Example, task: OwnTask, index: int) -> dspy.Example:
    names = {name: given[name] for name in _NAMES if name in given and name not in task.signature.fields}
    example = dspy.Example(
        id=str(names.get("id", index)),
        benchmark=str(names.get("benchmark", "problems")),
        kind=task.kind,
        task=task,
        given=given,
    )
    try:
        inputs = task.inputs_of(example)
    except InputError as error:
        raise InputError(f"example {example.id}: {error}; it has {', '.join(given.keys())}") from None
    example.input_fields = plain(inputs)
    example.other_fields = plain({name: given[name] for name in given if name not in inputs and name not in names})
    example.problem = task.shown(inputs)
    example.gold = task.text({name: given[name] for name in task.outputs if name in given})
    return example


def restored(stored: dict[str, Any], asking: Asking) -> dspy.Example:
    """A problem as a run folder keeps it."""
    names = {"id": stored.pop("problem_id"), "benchmark": stored["benchmark"]}
    inputs, others = stored.pop("input_fields"), stored.pop("other_fields")
    if inputs is None or not (task := asking.task_for(stored["kind"])):
        return dspy.Example(names | stored)
    given = dspy.Example(names | (task.restored(inputs | others) or {})).with_inputs(*inputs)
    kept = {"input_fields": inputs, "other_fields": others, "task": task, "given": given}
    return dspy.Example(names | stored | kept)


def require_gold(examples: Iterable[dspy.Example]) -> None:
    """Refuse a gold answer that the default grader would fail right answers against."""
    for example in examples:
        task = task_of(example)
        try:
            if isinstance(task, OwnTask) and not task.metric:
                task.gold(example.given)
            own_file = task is MATHEMATICS and not find_benchmark(example.benchmark)
            if own_file and (kind := beyond_comparison(example.gold)):
                raise InputError(
                    f"the gold answer is {kind}, which cannot be compared by value: {ASK_FOR_METRIC}. "
                    "The metric rrs_program:metric grades it as mathematics all the same"
                )
        except InputError as error:
            raise InputError(f"problem {example.id} of {example.benchmark}: {error}") from None


def _complete(example: dspy.Example, index: int, needs_gold: bool) -> dspy.Example:
    problem, gold = example.get("problem", example.get("question")), example.get("gold", example.get("answer"))
    kind = example.get("kind", "math")
    lacks_gold = needs_gold and task_for_kind(kind).has_gold and gold in (None, "")
    if not isinstance(problem, str) or not problem.strip() or lacks_gold:
        raise InputError(
            f"example {index} needs a `problem` (or `question`) and a `gold` (or `answer`); "
            "for other fields, give a signature"
        )
    if needs_gold and isinstance(gold, date | time):
        raise InputError(
            f"example {index} has the {type(gold).__name__} {gold} as its gold answer, which is what a spreadsheet "
            "makes of 1/2 or 3:4: give it as text"
        )
    if not needs_gold and (unseen := sorted((example._input_keys or set()) - {"problem", "question"})):
        raise InputError(
            f"example {index} has the input `{unseen[0]}`, which the model would not see: give a signature"
        )
    fields = {"id": str(example.get("id", index)), "benchmark": example.get("benchmark", "problems"), "kind": kind}
    if not needs_gold and gold is not None:  # A metric looks for it under the output's name.
        fields["answer"] = example.get("answer", gold)
    return example.copy(problem=problem, gold=None if gold is None else str(gold), **fields).with_inputs("problem")
