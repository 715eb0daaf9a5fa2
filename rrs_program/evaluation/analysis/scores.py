"""What the analysis keeps of each result, and the paired difference of two arms."""

from collections import Counter
from statistics import fmean
from typing import NamedTuple

from rrs_program.evaluation.analysis import statistics
from rrs_program.evaluation.analysis.rules import Held
from rrs_program.evaluation.analysis.statistics import SHARES, Difference, Scale
from rrs_program.evaluation.runs import Result
from rrs_program.transcript import total_cost

CUT_OFF = ("length", "loop", "content_filter")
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
