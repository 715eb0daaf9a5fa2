"""Show how a run is going, and warn early when reflection has no room to work."""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterable

from rich.progress import Progress

from rrs_program.evaluation.runs.records import Result
from rrs_program.transcript import Step

logger = logging.getLogger(__name__)
_ENOUGH = 10  # Phases to see before a warning.
_NOUNS = {"critique": "critiques", "revise": "revisions"}


class Tally:
    """The running mean score of each method."""

    def __init__(self, bar: Progress, total: int, at_once: int, stored: Iterable[Result]):
        self.bar, self.total = bar, total
        self.task = bar.add_task("", total=total, at_once=at_once)
        self.scores: defaultdict[str, float] = defaultdict(float)
        self.style = ".0%"
        self.graded: Counter[str] = Counter()
        self.phases: Counter[str] = Counter()
        self.weak: Counter[str] = Counter()
        self.errors = self.done = self.tokens = 0
        self.warned: set[str] = set()
        for result in stored:
            self._score(result)

    def add(self, result: Result) -> None:
        self._score(result)
        self.errors += result.status == "error"
        self.done += 1
        self._show()
        if result.status == "ok":
            self._inspect(result)

    def count(self, step: Step) -> None:
        """A request has ended. On a slow model, many do before the first result."""
        self.tokens += step.completion_tokens
        self._show()

    def _show(self) -> None:
        scores = [f"{arm} {self.scores[arm] / count:{self.style}}" for arm, count in self.graded.items()]
        text = "  ".join([f"{self.tokens:,} tokens", *([f"{self.errors} errors"] if self.errors else []), *scores])
        self.bar.update(self.task, completed=self.done, description="".join(filter(str.isprintable, text)))

    def _score(self, result: Result) -> None:
        if (score := result.value) is not None:
            self.graded[result.arm] += 1
            self.scores[result.arm] += score
            self.style = self.style if 0 <= score <= 1 else ".3g"

    def _inspect(self, result: Result) -> None:
        weak: dict[tuple[str, int, int], bool] = {}
        for step in result.steps:
            if step.phase in _NOUNS and step.finish_reason != "aborted":
                weak[step.phase, step.round, step.fork] = step.forced or not step.characters
        for (phase, _, _), is_weak in weak.items():
            self.phases[phase] += 1
            self.weak[phase] += is_weak
        for phase, noun in _NOUNS.items():
            seen = self.phases[phase]
            if (
                (seen >= _ENOUGH or self.done == self.total)
                and self.weak[phase] > seen / 5
                and phase not in self.warned
            ):
                logger.warning(
                    "%d of the first %d %s were empty or forced. Try a larger --budget or other --shares; "
                    "--placement inline and --reopen-thinking make it more likely.",
                    *(self.weak[phase], seen, noun),
                )
                self.warned.add(phase)
