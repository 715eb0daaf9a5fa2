"""What a compile found, in figures and in words."""

from dataclasses import asdict, dataclass, field
from typing import Any

from rrs_program.evaluation.analysis.statistics import Difference, Scale, difference
from rrs_program.evaluation.analysis.verdict import amount, count, interval
from rrs_program.module import RRSModule
from rrs_program.optimize.scoring import Trial, measures


@dataclass(repr=False)
class Compiled:
    module: RRSModule
    """With the best wording on the validation part."""
    before: dict[str, str]
    after: dict[str, str]
    split: dict[str, list[str]]
    """The ids of the problems in `train`, `validation` and `test`."""
    candidates: list[dict[str, Any]]
    """Each with its `wording` and its measures."""
    stopped: str
    unreadable_proposals: int
    generated_tokens: int
    test: Difference | None = None
    """In accuracy or the metric's score, after less before. None if nothing changed: the test part was not used."""
    test_measures: dict[str, float] = field(default_factory=dict)
    prompt_uri: str | None = None
    model_uri: str | None = None
    strategy_before: str = ""
    strategy_after: str = ""
    """Both in words, as `RRSModule.plan` gives them."""

    def compare(self, before: list[Trial], after: list[Trial]) -> None:
        """Take in the two wordings' trials on the test part."""
        gains = [new.final - old.final for old, new in zip(before, after, strict=True)]
        self.test = difference(gains, Scale(*after[0].scorer.range))
        self.test_measures = measures("test_before", before) | measures("test_after", after)

    @property
    def changed(self) -> bool:
        return (self.before, self.strategy_before) != (self.after, self.strategy_after)

    @property
    def conclusion(self) -> str:
        if self.test is None:
            others = len(self.candidates) - 1
            why = f"none of {count(others, 'other wording')} beat it on validation"
            return f"Nothing changed: {why if others else 'no other wording was proposed'}."
        what = "wording" if self.strategy_before == self.strategy_after else "variant"
        figures = (
            f"On {count(self.test.problems, 'untouched test problem')} the new {what} scores "
            f"{amount(self.test, self.test.value)} against the old ({interval(self.test)})"
        )
        if self.test.low > 0:
            return f"{figures}: it is better."
        return f"{figures}: {'it is worse' if self.test.high < 0 else 'the difference is within noise'}."

    def to_dict(self) -> dict[str, Any]:
        fields = {name: value for name, value in vars(self).items() if name != "module"}
        return fields | {
            "test": self.test and asdict(self.test),
            "changed": self.changed,
            "conclusion": self.conclusion,
        }

    def __repr__(self) -> str:
        lines = [
            f"Tried {count(len(self.candidates), 'wording')} for {self.generated_tokens:,} tokens; {self.stopped}."
        ]
        if self.unreadable_proposals:
            lines.append(
                f"{self.unreadable_proposals} of the proposer's replies could not be read: "
                "try a stronger --reflection-model."
            )
        lines += [f"{name}: {uri}" for name, uri in (("Prompt", self.prompt_uri), ("Model", self.model_uri)) if uri]
        if self.strategy_before != self.strategy_after:
            lines += [f"strategy, before: {self.strategy_before}", f"strategy, after:  {self.strategy_after}"]
        for name, before in self.before.items():
            if before != self.after.get(name, before):
                lines += [f"{name}, before: {before}", f"{name}, after:  {self.after[name]}"]
            elif name != "initial":
                lines.append(f"{name}, before and after: {before}")
        if self.test_measures:
            tokens = (self.test_measures[f"test_{when}_tokens"] for when in ("before", "after"))
            lines.append("Tokens a test problem in the tuned phases: {:,.0f} before, {:,.0f} after.".format(*tokens))
        return "\n".join([*lines, self.conclusion])
