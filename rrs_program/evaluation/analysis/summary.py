"""Set a run's methods against each other, in one pass over its results."""

from collections import Counter, defaultdict
from typing import Any

from rrs_program.evaluation.analysis import cautions, metrics, statistics
from rrs_program.evaluation.analysis.modules import module_verdicts
from rrs_program.evaluation.analysis.overview import Summary
from rrs_program.evaluation.analysis.rows import Comparison, Row
from rrs_program.evaluation.analysis.scores import Score, Scores, paired
from rrs_program.evaluation.analysis.statistics import Scale
from rrs_program.evaluation.analysis.tally import tally
from rrs_program.evaluation.analysis.verdict import CONTROL, Contender, Price, decide, key_of
from rrs_program.evaluation.methods import ALONE, BASELINE, METHODS
from rrs_program.evaluation.runs import Arm, Run, arm_name
from rrs_program.evaluation.runs.records import top_score
from rrs_program.transcript import total_cost

ABLATIONS = ("critique-only", "direct-revision")
AUTO, _SAMPLERS = "rrs-auto", ("vote", "resample", "program")
_RIVALS = ("rrs", "rrs-adaptive", AUTO, *_SAMPLERS)


def summarise(run: Run) -> Summary:
    """Compare a run's methods. It keeps a few numbers a result, and no text."""
    arms, scores, errors = _read(run)
    groups = [samples for by_arm in scores.values() for own in by_arm.values() for samples in own.values()]
    values = {v for samples in groups for s in samples.values() for v in (s.value, s.initial) if v is not None}
    scale = Scale(min(values | {0.0}), top_score(values))
    for samples in groups if scale.low else ():
        samples.update({number: score.on(scale) for number, score in samples.items()})
    benchmarks = list(dict.fromkeys([*(name for arm in arms for name in arm.planned), *scores]))
    control = BASELINE if any(arm.is_baseline for arm in arms) else CONTROL
    rows: list[Row] = []
    for benchmark in benchmarks:
        rows += _compare(benchmark, arms, scores[benchmark], scale, control)
    gaps = cautions.gaps_in(rows)
    warnings = cautions.about_rows(rows, gaps)
    if errors and any(row.errors for row in rows):
        warnings.append("The commonest error ({1:,} of them): {0}".format(*errors.most_common(1)[0]))
    if gaps and run.info.stopped:
        warnings.append(f"The run stopped because {run.info.stopped}. Raise the limit to go on.")
    if len(benchmarks) > 1:
        pooled: defaultdict[str, Scores] = defaultdict(dict)
        for by_arm in scores.values():
            for name, own in by_arm.items():
                pooled[name] |= own
        pooled_rows = _compare(None, arms, pooled, scale, control)
        for row in pooled_rows:
            row.missing = sum(part.missing for part in rows if part.arm == row.arm)
        rows += pooled_rows

    cycle = next((arm.name for method in ("rrs", AUTO) for arm in arms if arm.method == method), None)
    last = next((row for row in reversed(rows) if row.arm == cycle), None)
    primary = last.comparisons.get(key_of(control)) if last else None
    if primary:
        primary.primary, primary.p_adjusted = True, primary.difference.p
    others = [comparison for row in rows for comparison in row.comparisons.values() if not comparison.primary]
    others += [each.comparison for row in rows for each in list(row.by_metric.values())[1:] if each.comparison]
    for comparison, p in zip(others, statistics.holm([c.difference.p for c in others]), strict=True):
        comparison.p_adjusted = p

    overall = [row for row in rows if row.benchmark == rows[-1].benchmark]
    planned = _contender(last, overall, control) if last else None
    cause = "reflection" if control == CONTROL or _baseline_is_reflection_off(arms) else "the change"
    verdict = decide(cycle, planned, gaps, control, cause, _better_than(planned, overall, control))
    if last and primary and verdict.outcome != "cannot_tell":
        if control == CONTROL:
            warnings += cautions.about_credit(last, primary.difference)
        else:
            warnings += cautions.about_baseline(last, primary.difference)

    every = [score for samples in groups for score in samples.values()]
    judged = run.metric_requests.index
    return Summary(
        folder=run.folder,
        settings=run.info.settings,
        rows=rows,
        verdict=verdict,
        warnings=warnings,
        tokens_spent=run.generated_tokens + sum(score.unstored_tokens for score in every),
        tokens_alone=sum(score.tokens for score in every),
        cost=total_cost([*run.costs, *(score.unstored_cost for score in every)]) if run.costs else None,
        scores=not values <= {0.0, 1.0},
        scale=scale,
        modules=module_verdicts(overall),
        stopped=run.info.stopped if gaps else "",
        strategies=[f"{arm.name} on {name}: {plan}" for arm in arms for name, plan in arm.strategies.items()],
        control=control,
        metric_tokens=judged.tokens,
        metric_cost=total_cost(judged.costs) if judged.costs else None,
    )


def _contender(row: Row, rows: list[Row], control: str) -> Contender | None:
    comparison = row.comparisons.get(key_of(control))
    against = next((other for other in rows if other.arm == control), None)
    if comparison is None or against is None:
        return None
    tokens = row.tokens / against.tokens if row.tokens and against.tokens else None
    cost = row.cost / against.cost if row.cost and against.cost else None
    return Contender(row.arm, comparison.difference, Price(tokens, cost))


def _better_than(planned: Contender | None, rows: list[Row], control: str) -> Contender | None:
    """Of the arms whose gain is significant, the one that gains most; of equals, the one with the fewest tokens."""

    def merit(one: Contender) -> tuple[float, float]:
        return round(one.seen.value, 9), -(one.price.tokens or 0.0)

    clear = [row for row in rows if (seen := row.comparisons.get(key_of(control))) and seen.significant]
    gains = [one for row in clear if (one := _contender(row, rows, control)) and one.seen.value > 0]
    best = max(gains, key=merit, default=None)
    if best and planned and merit(best)[0] <= merit(planned)[0]:
        return None
    return best


def _baseline_is_reflection_off(arms: list[Arm]) -> bool:
    """Only then does a whole program's run leave out `base-forced`."""
    return any(arm.is_program and not arm.is_baseline for arm in arms) and all(arm.method != CONTROL for arm in arms)


def _read(run: Run) -> tuple[list[Arm], dict[str, dict[str, Scores]], Counter[str]]:
    """The arms, their scores by benchmark, and the errors. A result that was retried counts as its last line."""
    arms = {arm.name: arm for arm in run.info.arms}
    scores: defaultdict[str, dict[str, Scores]] = defaultdict(dict)
    errors: Counter[str] = Counter()
    for result in run.results():
        errors.update([result.error[:300]] if result.error else [])
        if result.arm not in arms:
            arms[result.arm] = Arm(method=result.method, variant=result.variant)
        own = scores[result.benchmark].setdefault(result.arm, {})
        own.setdefault((result.benchmark, result.problem_id), {})[result.sample] = Score.of(result)
    return list(arms.values()), scores, errors


def _compare(
    benchmark: str | None, arms: list[Arm], scores: dict[str, Scores], scale: Scale, control: str
) -> list[Row]:
    rows = []
    for arm in arms:
        planned = arm.planned.get(benchmark, 0) if benchmark is not None else sum(arm.planned.values())
        own = scores.get(arm.name, {})
        if not own and not planned:
            continue
        row = tally(Row(benchmark, arm.method, arm.variant), own, scale)
        row.missing = max(0, planned - row.scored - row.errors)
        for key, against in _references(arm, arms, control).items():
            other = next((other for other in arms if other.name == against), None)
            shared = other is not None and _draft(arm) is not None and _draft(arm) == _draft(other)
            seen, unpaired = paired(own, scores.get(against, {}), shared, scale)
            if seen:
                row.comparisons[key] = Comparison(against, seen)
            if unpaired:
                row.unpaired[against] = unpaired
        rows.append(row)
    metrics.measure(rows, scores, control)
    return rows


def _draft(arm: Arm) -> tuple[Any, ...] | None:
    """How a built-in method asks for its draft. Arms that ask alike share it. A user's method may ask in any way."""
    wording = arm.definition.get("wording", {})
    own_way = arm.definition.get("exit_at") or arm.definition.get("race")
    if arm.method not in METHODS or not wording or arm.is_program or own_way:
        return None
    demos = arm.definition.get("demos", {}).get("initial")
    return wording.get("initial", wording.get("draft")), wording.get("task"), demos


def _references(arm: Arm, arms: list[Arm], control: str) -> dict[str, str]:
    """The arms to set one against. No pair is tested twice, as each test costs the others power."""
    if arm.is_baseline:
        return {}
    references = {BASELINE: BASELINE} if control == BASELINE else {}
    if arm.method == "base":
        return references
    references["base"] = "base"
    if arm.method == CONTROL:
        return references
    references["base_forced"] = CONTROL
    cycles = [other.name for other in arms if other.method == "rrs"]
    beside_a_program = arm.method not in (*METHODS, ALONE) and any(other.is_program for other in arms)
    if cycles and (arm.method in ABLATIONS + _RIVALS or beside_a_program) and arm.name != cycles[0]:
        same_wording = arm_name("rrs", arm.variant)
        references["rrs"] = same_wording if arm.method != "rrs" and same_wording in cycles else cycles[0]
    if arm.method in _SAMPLERS and (auto := next((other.name for other in arms if other.method == AUTO), None)):
        references["auto"] = auto
    return references
