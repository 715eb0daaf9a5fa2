"""What a module is made of beside its wording, as far as it can be saved."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any, Self

import dspy

from rrs_program.errors import InputError
from rrs_program.rules.book import Rulebook
from rrs_program.signatures import Advice
from rrs_program.tasks import Task, task_for_signature


@dataclass(frozen=True)
class Setup:
    task: Task
    given: frozenset[str] = frozenset()
    """The functions that the module has: `strategy`, `verifier`, `same`, `tools:NAME` and `rules:NAME`."""
    awaited: frozenset[str] = frozenset()
    """Those that it had when it was saved. A file holds no code."""
    book: Rulebook = Rulebook()  # noqa: RUF009 - It is frozen.
    advice: Advice | None = None

    def asking(self, signature: str | type[dspy.Signature]) -> Self:
        """With another task. If the advice is for that one, it follows the instructions."""
        task = task_for_signature(signature)
        if self.advice and self.advice.is_for(task.signature):
            task = task_for_signature(self.advice.added_to(task.signature))
        return replace(self, task=task)

    def advised(self, advice: Advice | None) -> Self:
        """With this advice in the place of any that it had."""
        return replace(self, advice=advice).asking(self.own_signature)

    @property
    def own_signature(self) -> type[dspy.Signature]:
        """As the user wrote it."""
        signature = self.task.signature
        if advice := self.advice_in_use:
            return signature.with_instructions(advice.instructions)
        return signature

    @property
    def advice_in_use(self) -> Advice | None:
        return self.advice if self.advice and self.advice.is_in(self.task.signature) else None

    def dump_state(self) -> dict[str, Any]:
        signature = self.task.signature
        state = {
            "task": {"names": list(signature.fields), **signature.dump_state()},
            "functions": sorted(self.given | self.awaited),
            **self.book.dump_state(),
        }
        if self.advice:
            state["advice"] = self.advice.model_dump()
        return state

    def loaded(self, state: dict[str, Any]) -> Self:
        """The instructions, descriptions and rules of another task are left, since a wording carries over to any."""
        task, book = self.task, self.book
        if state.get("task", {}).get("names") == list(task.signature.fields):
            task = task_for_signature(task.signature.load_state(state["task"]))
            book = book.loaded(state)
        setup = replace(self, task=task, book=book, awaited=frozenset(state.get("functions", ())))
        return setup.advised(Advice(**state["advice"])) if "advice" in state else setup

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
