"""Work out a row's own figures from its scores."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from rrs_program.evaluation.analysis import statistics
from rrs_program.evaluation.analysis.confidence import assess
from rrs_program.evaluation.analysis.rows import Critiques, Flips, Row
from rrs_program.evaluation.analysis.rules import tally_rules
from rrs_program.evaluation.analysis.scores import Score, Scores
from rrs_program.evaluation.analysis.statistics import SHARES, Scale
from rrs_program.transcript import total_cost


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
