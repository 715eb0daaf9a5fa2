"""The figures of the wrapped programs."""

from collections import defaultdict
from statistics import fmean

from experiments.outcomes import Outcomes, Row
from rrs_program.evaluation.analysis.statistics import difference
from rrs_program.evaluation.runs import Run

_COUNTS = ("right", "held", "requests", "tokens", "prompt_tokens", "calls", "failed")
COLUMNS = ("program", "method", "id", *_COUNTS)
OUTCOMES = Outcomes("wrapped.csv", COLUMNS)
PLAIN, WRAPPED = "baseline", "rrs"
Rows = dict[str, Row]
"""By the problem's id."""


def outcomes(program: str, run: Run) -> list[Row]:
    rows = []
    for result in run.results():
        if result.status != "ok" or result.variant:
            continue
        outputs = result.outputs or {}
        counts = (
            result.correct,
            all(check.draft for check in result.checks.values()),
            len(result.steps),
            result.tokens,
            sum(step.prompt_tokens for step in result.steps),
            outputs.get("calls", 0),
            outputs.get("failed", 0),
        )
        cells = (program, result.method, result.problem_id, *(str(int(count or 0)) for count in counts))
        rows.append(dict(zip(COLUMNS, cells, strict=True)))
    return rows


def show(rows: list[Row]) -> None:
    programs: dict[str, dict[str, Rows]] = defaultdict(lambda: defaultdict(dict))
    for row in rows:
        programs[row["program"]][row["method"]][row["id"]] = row
    for program, methods in programs.items():
        rivals = [name for name in methods if name not in (PLAIN, WRAPPED)]
        compare(program, methods, [PLAIN], set(methods[WRAPPED]))
        for rival in rivals:
            compare(f"{program}, where {rival} was run", methods, [PLAIN, rival], set(methods[rival]))
        held = {key for key, row in methods[WRAPPED].items() if row["held"] == "1"}
        compare(f"{program}, where every draft held", methods, [PLAIN], held)


def compare(title: str, methods: dict[str, Rows], others: list[str], keys: set[str]) -> None:
    keys = keys.intersection(*(methods[name] for name in (WRAPPED, *others)))
    print(f"{title}: {len(keys)} problems")
    if not keys:
        return
    counts = {name: {key: methods[name][key] for key in keys} for name in (*others, WRAPPED)}
    for name, own in counts.items():
        means = (f"{fmean(column(own, each)):,.2f} {each}" for each in ("requests", "tokens", "prompt_tokens"))
        calls = f"{sum(column(own, 'failed'))} of {sum(column(own, 'calls'))} tool calls failed"
        print(f"  {name:12}{sum(column(own, 'right'))} right; {'; '.join(means)}; {calls}")
    for name in others:
        pairs = zip(column(counts[WRAPPED], "right"), column(counts[name], "right"), strict=True)
        gains = [own - other for own, other in pairs]
        seen = difference(gains)
        interval = f"{100 * seen.value:+.1f} [{100 * seen.low:+.1f}, {100 * seen.high:+.1f}]"
        print(f"  {interval} against {name}: {gains.count(1)} gained, {gains.count(-1)} lost")


def column(rows: Rows, name: str) -> list[int]:
    return [int(rows[key][name]) for key in sorted(rows)]
