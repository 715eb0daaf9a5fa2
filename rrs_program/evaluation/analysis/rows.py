"""The figures of one method on one benchmark."""

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from rrs_program.evaluation.analysis import statistics
from rrs_program.evaluation.analysis.confidence import Confidence
from rrs_program.evaluation.analysis.rules import RuleTally
from rrs_program.evaluation.analysis.statistics import Difference, Estimate
from rrs_program.evaluation.runs import arm_name


@dataclass
class Flips:
    """What reflection did to the drafts' answers. With scores: those that could rise, rose, could fall, and fell."""

    wrong: int = 0
    fixed: int = 0
    right: int = 0
    broke: int = 0


@dataclass
class Critiques:
    """The first critique's verdicts on the drafts' answers."""

    wrong: int
    caught: int
    right: int
    false_alarms: int

    @property
    def accuracy(self) -> float:
        return (self.caught + self.right - self.false_alarms) / (self.wrong + self.right)


@dataclass
class Comparison:
    """A row's paired difference from another arm."""

    against: str
    difference: Difference
    primary: bool = False
    """Whether this is the verdict's comparison, the only one that is not adjusted."""
    p_adjusted: float = 1.0

    @property
    def significant(self) -> bool:
        return self.p_adjusted < statistics.ALPHA

    def to_dict(self) -> dict[str, Any]:
        fields = asdict(self)
        return {**fields.pop("difference"), **fields, "significant": self.significant}


@dataclass
class Measured:
    """What one of several metrics says of an arm."""

    mean: Estimate
    comparison: Comparison | None
    """With the run's control."""

    def to_dict(self) -> dict[str, Any]:
        return {"mean": asdict(self.mean), "comparison": self.comparison and self.comparison.to_dict()}


@dataclass
class Row:
    """Shares run from 0 to 1. A figure that is unknown, or does not apply to the method, is None."""

    benchmark: str | None
    """None for a row that pools the benchmarks."""
    method: str
    variant: str | None
    scored: int = 0
    errors: int = 0
    missing: int = 0
    independent_samples: int = 0
    repeated_problems: int = 0
    """The problems with several samples whose drafts are all one text."""
    pass_at_1: Estimate | None = None
    """With a metric that gives scores, their mean."""
    comparisons: dict[str, Comparison] = field(default_factory=dict)
    """By `base`, `base_forced` and `baseline`; for ablations and rivals, `rrs`; for the rivals of auto, `auto`."""
    by_metric: dict[str, Measured] = field(default_factory=dict)
    unpaired: dict[str, int] = field(default_factory=dict)
    """By the other arm: the samples left out of a comparison, because the two should share a draft and do not."""
    tokens: float | None = None
    cost: float | None = None
    """The mean for a result, in US dollars."""
    prompt_tokens: float | None = None
    """The mean that a result's requests read, cached or not."""
    seconds: float | None = None
    """The mean for a result, under the run's load."""
    phase_tokens: dict[str, float] = field(default_factory=dict)
    model_tokens: dict[str, float] = field(default_factory=dict)
    """The mean tokens that each model generated for a result. Steps that name no model are left out."""
    revised_by: float | None = None
    """The mean of what reflection added to its own draft's score."""
    flips: dict[str, Flips] = field(default_factory=dict)
    """By `finished` and `cut_off` drafts."""
    rules: dict[str, RuleTally] = field(default_factory=dict)
    critiques: Critiques | None = None
    confidence: Confidence | None = None
    cut_off: float | None = None
    ended_cut_off: float | None = None
    cache_reuse: float | None = None

    @property
    def arm(self) -> str:
        return arm_name(self.method, self.variant)

    def metrics(self) -> dict[str, float]:
        """The known figures, flat, under names that MLflow accepts."""
        plain = ("scored", "errors", "missing", "tokens", "cost", "cut_off", "ended_cut_off", "cache_reuse")
        figures = {name: getattr(self, name) for name in (*plain, "prompt_tokens", "seconds")}
        estimates: dict[str, Estimate | Difference | None]
        estimates = {"pass_at_1": self.pass_at_1} | {f"vs_{key}": c.difference for key, c in self.comparisons.items()}
        for name, measured in self.by_metric.items():
            key = _metric_name("metric_", name, estimates)
            estimates[key] = measured.mean
            estimates[f"{key}_difference"] = measured.comparison.difference if measured.comparison else None
        for name, estimate in estimates.items():
            if estimate:
                figures |= {name: estimate.value, f"{name}_low": estimate.low, f"{name}_high": estimate.high}
        figures |= {f"vs_{key}_p_adjusted": comparison.p_adjusted for key, comparison in self.comparisons.items()}
        figures |= {f"tokens_{phase}": tokens for phase, tokens in self.phase_tokens.items()}
        for model, tokens in sorted(self.model_tokens.items()):
            figures[_metric_name("tokens_model_", model, figures)] = tokens
        for name, rule in self.rules.items():
            figures[_metric_name("rule_draft_", name, figures)] = rule.draft / rule.results
            figures[_metric_name("rule_final_", name, figures)] = rule.final / rule.results
        for drafts, flips in self.flips.items():
            figures |= {f"fixed_{drafts}": flips.fixed, f"broke_{drafts}": flips.broke}
        if self.critiques:
            figures["critique_accuracy"] = self.critiques.accuracy
        if sure := self.confidence:
            figures |= {"confidence_auroc": sure.auroc, "calibration_error": sure.calibration_error}
        return {name: float(value) for name, value in figures.items() if value is not None}

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {
            "arm": self.arm,
            "comparisons": {key: comparison.to_dict() for key, comparison in self.comparisons.items()},
            "by_metric": {name: measured.to_dict() for name, measured in self.by_metric.items()},
            "critiques": self.critiques and asdict(self.critiques) | {"accuracy": self.critiques.accuracy},
        }


def _metric_name(prefix: str, text: str, taken: Mapping[str, object]) -> str:
    """A model's or a rule's name may be any text, and MLflow takes 250 characters and no odd paths."""
    name = prefix + re.sub(r"\W", "_", text, flags=re.ASCII)[-200:]
    while name in taken:  # Two names that differ only in punctuation.
        name += "_"
    return name
