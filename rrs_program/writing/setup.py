"""What a module is made of beside its wording, as far as it can be saved."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

from rrs_program.errors import InputError
from rrs_program.rules.book import Rulebook
from rrs_program.tasks import Task, task_for_signature


@dataclass(frozen=True)
class Setup:
    task: Task
    given: frozenset[str] = frozenset()
    """The functions that the module has: `strategy`, `verifier`, `same`, `tools:NAME` and `rules:NAME`."""
    awaited: frozenset[str] = frozenset()
    """Those that it had when it was saved. A file holds no code."""
    book: Rulebook = Rulebook()  # noqa: RUF009 - It is frozen.

    def dump_state(self) -> dict[str, Any]:
        signature = self.task.signature
        return {
            "task": {"names": list(signature.fields), **signature.dump_state()},
            "functions": sorted(self.given | self.awaited),
            **self.book.dump_state(),
        }

    def loaded(self, state: dict[str, Any]) -> Self:
        """The instructions, descriptions and rules of another task are left, since a wording carries over to any."""
        task, book = self.task, self.book
        if state.get("task", {}).get("names") == list(task.signature.fields):
            task = task_for_signature(task.signature.load_state(state["task"]))
            book = book.loaded(state)
        return replace(self, task=task, book=book, awaited=frozenset(state.get("functions", ())))

    def without_awaiting(self, options: Collection[str]) -> Self:
        """For options that the user has given anew, even as None."""
        awaited = frozenset(name for name in self.awaited if name.partition(":")[0] not in options)
        return replace(self, awaited=awaited)

    def require(self, given: frozenset[str]) -> None:
        missing = sorted(self.awaited - given)
        if missing:
            option, _, name = missing[0].partition(":")
            what = f"the {option.removesuffix('s')} `{name}`" if name else f"`{option}`"
            raise InputError(
                f"this module was saved with {what}, which a file cannot hold: give RRSModule {option}= again, "
                f"or run without it by with_options({option}=None)"
            )
