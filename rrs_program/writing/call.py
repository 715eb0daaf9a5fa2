"""One call of a module: what it was given, and the log that all its branches add to."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from rrs_program.rules.book import Rulebook, with_verifier
from rrs_program.rules.functions import Function
from rrs_program.settings import Settings
from rrs_program.tasks import Task, Values, Verifier
from rrs_program.tasks.task import CALL_OPTIONS
from rrs_program.tasks.voting import voted_part
from rrs_program.transcript import Step
from rrs_program.writing.tools import Toolbox

Same = Callable[[Any, Any], bool]


class Call:
    def __init__(
        self,
        task: Task,
        settings: Settings,
        given: Values,
        verifier: Verifier | None = None,
        same: Same | None = None,
        tools: Toolbox | None = None,
        book: Rulebook | None = None,
    ):
        self.task = task
        self.settings = settings
        self.verifier = verifier
        self.same = same
        self.tools = tools
        self.book = book or Rulebook()
        self.rules = self.book.about(task)
        """By name. Where there are any, the verifier is one of them, and those that the model picks are added."""
        if verifier and self.book:
            self.rules = with_verifier(self.rules, Function(verifier))
        self.picked: set[str] = set()
        self.failure: Exception | None = None
        """Of a request that the search can do without, and a run cannot."""
        self.voted = voted_part(task, settings.vote_on)
        """The task with only the outputs that the join compares."""
        self.inputs = task.bind(given)
        self.overrides = {name: given[name] for name in CALL_OPTIONS if name in given and name not in task.inputs}
        """Passed on to every phase, as to any predictor."""
        self.log: list[list[Step]] = []
        """The steps of each phase, even if it failed or was aborted."""
        self.notes: list[str] = []
        self.needs_logprobs = False
        """Whether to ask for them even where they cost something."""
        self.watch: Callable[[Any, str], None] | None = None
        """Is told a `Generation` and the text of its request: at the request's end and, if `live`, as it grows."""
        self.live = False

    @cached_property
    def problem(self) -> str:
        return self.task.problem(self.inputs)

    @property
    def is_checked(self) -> bool:
        return bool(self.verifier or self.rules)

    @property
    def steps(self) -> list[Step]:
        return [step for phase in self.log for step in phase]

    @property
    def spent(self) -> int:
        return sum(step.completion_tokens for step in self.steps)

    def note_once(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
