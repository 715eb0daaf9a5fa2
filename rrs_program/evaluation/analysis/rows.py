"""One line of the comparison: an arm's figures on a benchmark, tallied from its results."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from rrs_program.evaluation.analysis import statistics
from rrs_program.evaluation.analysis.confidence import Confidence, assess
from rrs_program.evaluation.analysis.rules import Held, RuleTally, tally_rules
from rrs_program.evaluation.analysis.statistics import SHARES, Difference, Estimate, Scale
from rrs_program.evaluation.runs import Result, arm_name
from rrs_program.transcript import total_cost

CUT_OFF = ("length", "loop")
_PHASES = {
    "draft": ("initial",),
    "critique": ("critique", "probe", "pick"),
    "revision": ("revise", "rewind", "repair"),
    "program": ("program",),
}
_BEFORE_THE_DRAFT = ("pick", "program")


class Score(NamedTuple):
    """The little that the table needs of a result."""

    value: float | None
    """The metric's score, or 1 for right and 0 for wrong. None for an error."""
    initial: float | None
    unanswered: tuple[bool, bool]
    """Whether there was no answer: at the end, and from the draft."""
    confidence: float | None
    critique_sound: bool | None
    draft_cut_off: bool | None
    ended_cut_off: bool
    draft: int | None
    draft_request: int | None
    """Equal for results that began with the same request."""
    tokens: int
    phase_tokens: dict[str, int]
    model_tokens: dict[str, int]
    cached: int
    reusable: int
    unstored_tokens: int
    """Generated, but in no stored request: aborted steps, and a program's calls that pass the run's LM by."""
    cost: float | None
    unstored_cost: float | None
    checks: dict[str, Held]
    scores: dict[str, float]
    seconds: float | None
    prompt_tokens: int

    @classmethod
    def of(cls, result: Result) -> "Score":
        phases = {name: sum(s.completion_tokens for s in result.steps if s.phase in p) for name, p in _PHASES.items()}
        models: Counter[str] = Counter()
        cached = reusable = 0
        unstored = result.untraced_tokens
        for step in result.steps:
            if step.model:
                models[step.model] += step.completion_tokens
            if not step.key:
                unstored += step.completion_tokens
            elif step.cached_tokens is not None:
                cached += min(step.cached_tokens, step.reusable_tokens)
                reusable += step.reusable_tokens
        first_key = next((step.key for step in result.steps if step.phase not in _BEFORE_THE_DRAFT), "")
        return cls(
            value=result.value,
            initial=result.initial_value,
            unanswered=(result.answer is None, result.initial_answer is None),
            confidence=result.confidence,
            critique_sound=result.critique_sound,
            draft_cut_off=result.draft_cut_off,
            ended_cut_off=result.finish_reason in CUT_OFF,
            draft=hash(result.draft_digest) if result.draft_digest else None,
            draft_request=hash(first_key) if first_key else None,
            tokens=result.tokens,
            phase_tokens=phases | {"other": max(0, result.tokens - sum(phases.values()))},
            model_tokens=models,
            cached=cached,
            reusable=reusable,
            unstored_tokens=unstored,
            cost=result.cost,
            unstored_cost=None if result.untraced_tokens else total_cost(s.cost for s in result.steps if not s.key),
            checks={name: (check.draft, check.final) for name, check in result.checks.items()},
            scores=result.scores,
            seconds=result.seconds,
            prompt_tokens=sum(step.prompt_tokens for step in result.steps),
        )

    def on(self, scale: Scale) -> "Score":
        """Where scores go below 0, no answer is as bad as the worst one."""
        pairs = zip((self.value, self.initial), self.unanswered, strict=True)
        value, initial = (scale.low if none and score is not None else score for score, none in pairs)
        return self._replace(value=value, initial=initial)


Scores = dict[tuple[str, str], dict[int, Score]]
"""One arm's results, by benchmark and problem, then by sample."""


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


def tally(row: Row, scores: Scores, scale: Scale = SHARES) -> Row:
    """Fill in all of a row that depends on its own results alone."""
    problems = [[score for score in samples.values() if score.value is not None] for samples in scores.values()]
    problems = [samples for samples in problems if samples]
    scored = [score for samples in problems for score in samples]
    row.scored, row.errors = len(scored), sum(map(len, scores.values())) - len(scored)
    if not scored:
        return row
    for samples in problems:
        repeated = len(samples) > 1 and all(s.draft is not None and s.draft == samples[0].draft for s in samples)
        row.repeated_problems += repeated
        row.independent_samples += 1 if repeated else len(samples)
    shares = [fmean(score.value or 0.0 for score in samples) for samples in problems]
    row.pass_at_1 = statistics.accuracy(shares, row.independent_samples, scale)
    row.tokens = fmean(score.tokens for score in scored)
    row.cost = (spent := total_cost(score.cost for score in scored)) and spent / len(scored)
    row.prompt_tokens = fmean(score.prompt_tokens for score in scored)
    if timed := [score.seconds for score in scored if score.seconds is not None]:
        row.seconds = fmean(timed)
    row.phase_tokens = _means([score.phase_tokens for score in scored])
    row.model_tokens = _means([score.model_tokens for score in scored])
    row.rules = tally_rules(score.checks for score in scored)
    row.cut_off = _share(score.draft_cut_off for score in scored)
    row.ended_cut_off = _share(score.ended_cut_off for score in scored)
    row.confidence = assess([(s.confidence, s.value == scale.high) for s in scored if s.confidence is not None])
    if reusable := sum(score.reusable for score in scored):
        row.cache_reuse = sum(score.cached for score in scored) / reusable
    if reflected := [score for score in scored if score.initial is not None]:
        row.revised_by = fmean((score.value or 0.0) - (score.initial or 0.0) for score in reflected)
        row.flips = {
            "finished": _flips([score for score in reflected if not score.draft_cut_off], scale),
            "cut_off": _flips([score for score in reflected if score.draft_cut_off], scale),
        }
        row.critiques = _critiques(reflected, scale)
    return row


def paired(
    scores: Scores, others: Scores, same_drafts: bool = False, scale: Scale = SHARES
) -> tuple[Difference | None, int]:
    """The difference on the samples that both arms have a grade for, and how many of those were left out.

    If the arms are meant to have the `same_drafts`, a sample for which they have not is no pair.
    """
    differences, unpaired = [], 0
    for problem, samples in scores.items():
        gains = []
        for sample, own in samples.items():
            other = others.get(problem, {}).get(sample)
            if other is None or own.value is None or other.value is None:
                continue
            if same_drafts and len({own.draft_request, other.draft_request} - {None}) > 1:
                unpaired += 1
            else:
                gains.append(own.value - other.value)
        if gains:
            differences.append(fmean(gains))
    return statistics.difference(differences, scale) if differences else None, unpaired


def _means(counts: Sequence[Mapping[str, int]]) -> dict[str, float]:
    """By name. A result without that name counts as zero."""
    names = dict.fromkeys(name for count in counts for name in count)
    return {name: fmean(count.get(name, 0) for count in counts) for name in names}


def _share(flags: Iterable[bool | None]) -> float | None:
    known = [flag for flag in flags if flag is not None]
    return fmean(known) if known else None


def _flips(scores: Iterable[Score], scale: Scale) -> Flips:
    pairs = [(score.initial or 0.0, score.value or 0.0) for score in scores]
    return Flips(
        wrong=sum(first < scale.high for first, _ in pairs),
        fixed=sum(last > first for first, last in pairs),
        right=sum(first > scale.low for first, _ in pairs),
        broke=sum(last < first for first, last in pairs),
    )


def _critiques(scores: Iterable[Score], scale: Scale) -> Critiques | None:
    count = Counter((s.initial == scale.high, s.critique_sound) for s in scores if s.critique_sound is not None)
    caught, alarms = count[False, False], count[True, False]
    return Critiques(caught + count[False, True], caught, alarms + count[True, True], alarms) if count else None
