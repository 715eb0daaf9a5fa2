"""What a compile found, in figures and in words."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import dspy

from rrs_program.evaluation.analysis.statistics import Difference, Scale, difference
from rrs_program.evaluation.analysis.verdict import amount, count, interval
from rrs_program.module import RRSModule
from rrs_program.optimize.scoring import measures
from rrs_program.optimize.wording import TASK, Wording


@dataclass(repr=False)
class Compiled:
    module: RRSModule
    """The best on the validation part; or the start, if that did as well on the test part."""
    before: dict[str, str]
    after: dict[str, str]
    split: dict[str, list[str]]
    """The ids of the problems in `train`, `validation` and `test`."""
    candidates: list[dict[str, Any]]
    """Each with its `number`, `parent`, `origin`, `wording` and its measures."""
    stopped: str
    unreadable_proposals: int
    generated_tokens: int
    """Those that this call generated, the proposer's included."""
    minutes: float = 0.0
    changed: bool = False
    changes: list[str] = field(default_factory=list)
    """What sets the winner on validation apart from the start, even if it was not kept."""
    test: Difference | None = None
    """In accuracy or the metric's score, that winner less the start. None if the start won, and no test was made."""
    test_measures: dict[str, float] = field(default_factory=dict)
    test_problems: list[dict[str, Any]] = field(default_factory=list)
    """Each with its `id`, and the score and tokens of both."""
    prompt_uri: str | None = None
    model_uri: str | None = None
    strategy_before: str = ""
    strategy_after: str = ""
    """Both in words, as `RRSModule.plan` gives them."""

    def compare(self, start: Wording, winner: Wording, examples: list[dspy.Example]) -> None:
        """Take in their trials on the test part."""
        before, after = start.on(examples), winner.on(examples)
        gains = [new.final - old.final for old, new in zip(before, after, strict=True)]
        self.changes = winner.lineage
        self.test = difference(gains, Scale(*after[0].scorer.range))
        self.test_measures = measures("test_before", before) | measures("test_after", after)
        for example, old, new in zip(examples, before, after, strict=True):
            scores = {"id": example.id, "before": old.final, "after": new.final}
            self.test_problems.append(scores | {"tokens_before": old.tokens, "tokens_after": new.tokens})

    @property
    def conclusion(self) -> str:
        if self.test is None:
            others = self._tried - 1
            why = f"none of {count(others, 'other wording')} beat it"
            return f"Nothing changed: {why if others else 'no other wording was tried'}."
        what = "new wording" if self.strategy_before == self.strategy_after else "new variant"
        if not self.changed:
            what = "best candidate"
        figures = (
            f"On {count(self.test.problems, 'untouched test problem')} the {what} scores "
            f"{amount(self.test, self.test.value)} against the old ({interval(self.test)})"
        )
        priced = self.test_measures["test_after_score"] - self.test_measures["test_before_score"]
        if not math.isclose(priced, self.test.value, abs_tol=1e-9):
            verdict = "it is kept" if self.changed else "nothing changed"
            return f"{figures}. With the price of tokens that is {amount(self.test, priced)}, so {verdict}."
        if not self.changed:
            return f"{figures}: it is no better, so nothing changed."
        if self.test.low > 0:
            return f"{figures}: it is better."
        return f"{figures}: {'it is worse' if self.test.high < 0 else 'the difference is within noise'}."

    @property
    def _tried(self) -> int:
        return sum("train_score" in one or "validation_score" in one for one in self.candidates)

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "module"}
        return fields | {"test": self.test and asdict(self.test), "conclusion": self.conclusion}

    def __repr__(self) -> str:
        spent = f"{self.generated_tokens:,} tokens in {count(round(self.minutes), 'minute')}"
        lines = [f"Tried {count(self._tried, 'wording')} for {spent}; {self.stopped}."]
        if self.unreadable_proposals:
            lines.append(f"{self.unreadable_proposals} of the proposer's replies could not be read.")
        lines += [f"{name}: {uri}" for name, uri in (("Prompt", self.prompt_uri), ("Model", self.model_uri)) if uri]
        if self.changes:
            lines.append(f"The best on validation has {'; and '.join(self.changes)}.")
        if self.strategy_before != self.strategy_after:
            lines += [f"strategy, before: {self.strategy_before}", f"strategy, after:  {self.strategy_after}"]
        for name, after in self.after.items():
            before = self.before.get(name, "" if name == TASK else after)
            if before != after:
                lines += [f"{name}, before: {before}", f"{name}, after:  {after}"]
        if self.test_measures:
            tokens = (self.test_measures[f"test_{when}_tokens"] for when in ("before", "after"))
            lines.append("Tokens a test problem in the tuned phases: {:,.0f} before, {:,.0f} after.".format(*tokens))
        return "\n".join([*lines, self.conclusion])
