"""A candidate of a search: a module, where it came from, and how it has fared."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import fmean

import dspy

from rrs_program.module import RRSModule
from rrs_program.optimize.scoring import Trial
from rrs_program.signatures import Advice, wording
from rrs_program.variants import wording_of

TASK = "task"
"""Beside the predictors' names, it stands for the advice after the task's own instructions."""


@dataclass(frozen=True)
class Tuning:
    """What a search may change, beyond the phases after the draft."""

    draft: bool = False
    instructions: bool = False
    strategy: bool = False

    @property
    def changes_drafts(self) -> bool:
        return self.draft or self.instructions or self.strategy

    def names(self, module: RRSModule) -> list[str]:
        """Of the wordings that are tuned in this module."""
        outline = module.outline
        is_tuned = {
            TASK: self.instructions,
            "initial": self.draft,
            "critique": outline.reflects,
            "revise": outline.reflects,
            "program": outline.programs,
            "repair": outline.repairs,
            "probe": module.rules.has_sentences,
            "pick": module.rules.picks,
        }
        return [name for name, tuned in is_tuned.items() if tuned]


@dataclass(eq=False)
class Wording:
    number: int
    """0 for the wording that the search began with."""
    module: RRSModule
    parent: "Wording | None" = None
    origin: str = ""
    """What sets it apart from its parent."""
    trials: dict[str, Trial] = field(default_factory=dict)
    """By the problem's text."""
    started: set[str] = field(default_factory=set)
    """The problems that the budget has been charged for. DSPy submits a slow trial a second time."""

    @property
    def wording(self) -> dict[str, str]:
        return texts_of(self.module)

    @property
    def lineage(self) -> list[str]:
        """What sets it apart from the start, a step at a time."""
        return [*self.parent.lineage, self.origin] if self.parent else []

    @property
    def probe(self) -> tuple[str, float]:
        """What decides whether a sentence holds."""
        return wording(self.module.probe.signature), self.module.settings.probe_threshold

    def on(self, examples: Sequence[dspy.Example]) -> list[Trial]:
        return [self.trials[example.problem] for example in examples if example.problem in self.trials]

    def score(self, examples: Sequence[dspy.Example]) -> float | None:
        """None until it has been tried on all of them."""
        trials = self.on(examples)
        return fmean(trial.score for trial in trials) if len(trials) == len(examples) else None

    def tokens(self, examples: Sequence[dspy.Example]) -> int:
        return sum(trial.tokens for trial in self.on(examples))

    def held(self, examples: Sequence[dspy.Example]) -> int:
        return sum(trial.holds for trial in self.on(examples))


def texts_of(module: RRSModule) -> dict[str, str]:
    texts = wording_of(module)
    if advice := module.initial.setup.advice_in_use:
        texts[TASK] = advice.text
    return texts


def reworded(module: RRSModule, texts: dict[str, str]) -> RRSModule:
    module = module.with_options()
    for name, text in texts.items():
        if name == TASK:
            advise(module, text)
        else:
            predictor = getattr(module, name)
            predictor.signature = predictor.signature.with_instructions(text)
    return module


def advise(module: RRSModule, text: str) -> None:
    setup = module.initial.setup
    own = setup.own_signature
    advice = Advice(fields=list(own.fields), instructions=wording(own), text=text)
    module.initial.setup = setup.advised(advice if text else None)
