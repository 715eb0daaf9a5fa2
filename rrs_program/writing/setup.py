"""What a module is made of beside its wording, as far as it can be saved."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

from rrs_program.errors import InputError
from rrs_program.tasks import Task, task_for_signature


@dataclass(frozen=True)
class Setup:
    task: Task
    given: frozenset[str] = frozenset()
    """The functions that the module has: `strategy`, `verifier`, `same`, and `tools:NAME` for each tool."""
    awaited: frozenset[str] = frozenset()
    """Those that it had when it was saved. A file holds no code."""

    def dump_state(self) -> dict[str, Any]:
        signature = self.task.signature
        return {
            "task": {"names": list(signature.fields), **signature.dump_state()},
            "functions": sorted(self.given | self.awaited),
        }

    def loaded(self, state: dict[str, Any]) -> Self:
        """The instructions and descriptions of another task are left, since a wording carries over to any."""
        task = self.task
        if state.get("task", {}).get("names") == list(task.signature.fields):
            task = task_for_signature(task.signature.load_state(state["task"]))
        return replace(self, task=task, awaited=frozenset(state.get("functions", ())))

    def without_awaiting(self, options: Collection[str]) -> Self:
        """For options that the user has given anew, even as None."""
        awaited = frozenset(name for name in self.awaited if name.partition(":")[0] not in options)
        return replace(self, awaited=awaited)

    def require(self, given: frozenset[str]) -> None:
        missing = sorted(self.awaited - given)
        if missing:
            option, _, tool = missing[0].partition(":")
            what = f"the tool `{tool}`" if tool else f"`{option}`"
            raise InputError(
                f"this module was saved with {what}, which a file cannot hold: give RRSModule {option}= again, "
                f"or run without it by with_options({option}=None)"
            )
