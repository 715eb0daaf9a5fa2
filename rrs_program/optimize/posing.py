"""Which task a compile is about: the user's signature, the starting module's, or each problem's own."""

from pathlib import Path
from typing import Any

import dspy

from rrs_program.errors import InputError
from rrs_program.evaluation.data.examples import Asking, Problems, gather, listed, require_gold
from rrs_program.integrations.loading import load_variant
from rrs_program.module import RRSModule
from rrs_program.tasks import MATHEMATICS, Grading, OwnTask, Task, task_for_signature, task_of
from rrs_program.tasks.maths import Mathematics

Start = str | Path | RRSModule | None


def posed(problems: Problems, limit: int | None, asking: Asking, variant: Start) -> list[dspy.Example]:
    """The problems, each with its task. A module's signature is the task of those that have none to suit it."""
    problems = listed(problems)
    if asking.signature is None and isinstance(variant, RRSModule) and not _is_general(variant):
        try:
            examples = gather(problems, limit, asking)
        except InputError:
            examples = []
        if not examples or not all(_suits(variant, task) for task in set(map(task_of, examples))):
            examples = gather(problems, limit, Asking(variant.signature, asking.metric, asking.sandbox))
    else:
        examples = gather(problems, limit, asking)
    require_gold(examples)
    return examples


def starting_module(
    variant: Start, examples: list[dspy.Example], asking: Asking, grading: Grading, options: dict[str, Any]
) -> RRSModule:
    """Where the problems share a task, it has their signature and verifier, so that `vote_on` can name an output."""
    task, *others = set(map(task_of, examples))
    signature, given = asking.signature, variant if isinstance(variant, RRSModule) else None
    if isinstance(task, OwnTask) and not others:
        if signature is None and not (given and _suits(given, task)):
            signature = task.signature
        if "verifier" not in options and not (given and given.verifier):
            options = options | {"verifier": task.verifier(examples[0], grading)}
    if isinstance(variant, RRSModule):
        return variant.with_options(signature, **options)
    return load_variant(variant, signature or MATHEMATICS.signature, **options)


def asked_as(task: Task, module: RRSModule) -> Task:
    """How the module asks a problem of that task: by its own signature if that suits, and else by the task's."""
    if isinstance(task, OwnTask):
        return module.task if _suits(module, task) else task_for_signature(task.signature)
    is_text = not module.task.kind and [field.annotation for field in module.task.outputs.values()] == [str]
    if task.kind == MATHEMATICS.kind:
        return Mathematics(module.signature) if is_text else module.task
    return task if is_text or module.task.kind == MATHEMATICS.kind else module.task


def _is_general(module: RRSModule) -> bool:
    return list(module.signature.fields) == list(MATHEMATICS.signature.fields)


def _suits(module: RRSModule, task: Task) -> bool:
    """Mathematics and code are one text in and one answer out, under any names."""
    if isinstance(task, OwnTask):
        return OwnTask(module.signature).fields == task.fields
    return len(module.task.inputs) == len(module.task.outputs) == 1
