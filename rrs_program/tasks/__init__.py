"""A signature as a problem, an answer format, and a way to compare and grade answers.

Mathematics and code have a subclass of `Task` each. `OwnTask` is any signature with a metric, which is also what the
tasks in `builtin/` are.
"""

from collections.abc import Iterable
from typing import Any

import dspy

from rrs_program.tasks.code import Code
from rrs_program.tasks.formats import Format, Values
from rrs_program.tasks.maths import Mathematics
from rrs_program.tasks.metric import Metric, MetricError
from rrs_program.tasks.own import OWN, OwnTask
from rrs_program.tasks.task import Example, Grade, Grading, Task
from rrs_program.tasks.verifier import Check, Verifier, verify

MATHEMATICS, CODE = Mathematics(), Code()
TASKS: tuple[Task, ...] = (MATHEMATICS, CODE)


def task_for_signature(signature: str | type[dspy.Signature]) -> Task:
    plain = Task(signature)
    return next((type(task)(plain.signature) for task in TASKS if task.fits(plain)), plain)


def task_for_kind(kind: Any) -> Task:
    """The task that an example's `kind` names. Users' examples may have such a field for their own ends."""
    return next((task for task in TASKS if task.kind == kind), MATHEMATICS)


def task_of(example: Example) -> Task:
    """The task of a problem that an evaluation has taken in."""
    task = example.get("task")
    return task if isinstance(task, Task) else task_for_kind(example.get("kind"))


def require_graders(examples: Iterable[Example], grading: Grading) -> None:
    """Refuse, before any token is spent, problems that could not be graded here."""
    for task in set(map(task_of, examples)):
        task.require_grader(grading)
