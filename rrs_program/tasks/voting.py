"""The part of a task that the join compares."""

from functools import lru_cache

import dspy

from rrs_program.errors import InputError
from rrs_program.tasks import Task, task_for_signature


def voted_part(task: Task, vote_on: tuple[str, ...]) -> Task:
    """The task with only these outputs, so that they compare as they would alone. No names means all of them."""
    if unknown := [name for name in vote_on if name not in task.outputs]:
        raise InputError(f"vote_on names `{unknown[0]}`, which is not an output: choose from {', '.join(task.outputs)}")
    return _narrowed(task.signature, vote_on) if vote_on and task.outputs.keys() - set(vote_on) else task


@lru_cache(maxsize=256)  # A signature is a new Pydantic class, which takes longer to make than a cycle's other work.
def _narrowed(signature: type[dspy.Signature], names: tuple[str, ...]) -> Task:
    for name in signature.output_fields.keys() - set(names):
        signature = signature.delete(name)
    return task_for_signature(signature)
