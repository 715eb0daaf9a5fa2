"""The report's tables as plain cells, so that the terminal, Markdown and the page show the same figures."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby

from rrs_program.evaluation.analysis.confidence import Confidence
from rrs_program.evaluation.analysis.overview import Summary
from rrs_program.evaluation.analysis.rows import Row
from rrs_program.evaluation.analysis.statistics import SHARES
from rrs_program.evaluation.analysis.summary import ABLATIONS, AUTO
from rrs_program.evaluation.analysis.texts import (
    accuracy_text,
    difference_text,
    dollars,
    label,
    metric_texts,
    seconds_text,
)
from rrs_program.evaluation.analysis.verdict import CONTROL
from rrs_program.evaluation.study.figures import StudyTable
from rrs_program.report.outcomes import score_text

POOLED = "(pooled)"


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: list[str]
    groups: list[tuple[str, list[list[str]]]]
    """Rows under a heading, which may be empty."""

    @classmethod
    def of_study(cls, table: StudyTable) -> "Table":
        rows = [[*map(label, row)] for row in table.rows]
        return cls(label(table.title), label(table.note), [*map(label, table.columns)], [("", rows)])

    @property
    def textual(self) -> list[bool]:
        """By column, whether it holds names, which align left, and not figures."""
        rows = [["" if cell == dollars(None) else cell for cell in row] for _, group in self.groups for row in group]
        return [not column or any(row[column][:1].isalpha() for row in rows) for column in range(len(self.columns))]


class Count(str):
    """A cell whose results the page can list, by these filters."""

    filters: dict[str, str]


def scope(benchmark: str | None) -> str:
    return POOLED if benchmark is None else label(benchmark)


def _percent(share: float | None) -> str:
    return "-" if share is None else f"{100 * share:.1f}%"


def _of(part: int, whole: int) -> str:
    return f"{part:,}/{whole:,}" if whole else "-"


def _flips(row: Row, drafts: str, fixed: bool) -> str:
    flips = row.flips.get(drafts)
    return "-" if not flips else _of(flips.fixed, flips.wrong) if fixed else _of(flips.broke, flips.right)


def _versus_cycle(row: Row) -> str:
    comparison = row.comparisons.get("rrs")
    against = f" vs {label(comparison.against)}" if comparison and comparison.against != "rrs" else ""
    return difference_text(comparison) + against


def _of_confidence(figure: Callable[[Confidence], float | None], style: str) -> Callable[[Row], str]:
    return lambda row: "-" if not row.confidence or (value := figure(row.confidence)) is None else format(value, style)


_CELLS: dict[str, Callable[[Row], str]] = {
    "Pass@1": lambda row: accuracy_text(row.pass_at_1),
    "vs base": lambda row: difference_text(row.comparisons.get("base")),
    "vs base-forced": lambda row: difference_text(row.comparisons.get("base_forced")),
    "vs baseline": lambda row: difference_text(row.comparisons.get("baseline")),
    "Prompt tokens": lambda row: "-" if row.prompt_tokens is None else f"{row.prompt_tokens:,.0f}",
    "Seconds": lambda row: seconds_text(row.seconds),
    "vs the full cycle": _versus_cycle,
    "vs rrs-auto": lambda row: difference_text(row.comparisons.get("auto")),
    "AUROC": _of_confidence(lambda sure: sure.auroc, ".2f"),
    "Mean": _of_confidence(lambda sure: sure.mean, ".1%"),
    "Calibration error": _of_confidence(lambda sure: sure.calibration_error, ".1%"),
    "Right: of all": _of_confidence(lambda sure: sure.accuracy, ".1%"),
    "Right: surest 80%": _of_confidence(lambda sure: sure.accuracy_answering(0.8), ".1%"),
    "Right: surest 50%": _of_confidence(lambda sure: sure.accuracy_answering(0.5), ".1%"),
    "Tokens": lambda row: "-" if row.tokens is None else f"{row.tokens:,.0f}",
    "Cost": lambda row: dollars(row.cost) if row.scored else "-",
    "Cut off": lambda row: _percent(row.cut_off),
    "Cache reuse": lambda row: _percent(row.cache_reuse),
    "Problems": lambda row: f"{row.pass_at_1.problems if row.pass_at_1 else 0:,}",
    "Graded": lambda row: f"{row.scored:,}",
    "Errors": lambda row: f"{row.errors:,}",
    "Missing": lambda row: f"{row.missing:,}",
    "Finished: fixed": lambda row: _flips(row, "finished", True),
    "Finished: broke": lambda row: _flips(row, "finished", False),
    "Cut off: fixed": lambda row: _flips(row, "cut_off", True),
    "Cut off: broke": lambda row: _flips(row, "cut_off", False),
    "Verdict right": lambda row: _percent(row.critiques.accuracy if row.critiques else None),
    "Wrong drafts caught": lambda row: _of(row.critiques.caught, row.critiques.wrong) if row.critiques else "-",
    "False alarms": lambda row: _of(row.critiques.false_alarms, row.critiques.right) if row.critiques else "-",
}
_FLIPS = ["Finished: fixed", "Finished: broke", "Cut off: fixed", "Cut off: broke"]
_MOVES = [name.replace("fixed", "rose").replace("broke", "fell") for name in _FLIPS]
_CELLS |= {"Score": _CELLS["Pass@1"]} | {move: _CELLS[flip] for move, flip in zip(_MOVES, _FLIPS, strict=True)}
_INTERVALS = (
    "with 95% intervals clustered by problem. "
    "A star marks a difference that holds at the 5% level; all but the verdict's are Holm-adjusted."
)


_FILTERS: dict[str, dict[str, str]] = {
    "Graded": {"outcome": "graded"},
    "Errors": {"outcome": "error"},
    "Cut off": {"outcome": "cut off"},
}
_FILTERS |= {name: {"draft": name.partition(":")[0].lower(), "outcome": name.split()[-1]} for name in _FLIPS + _MOVES}


def _cell(column: str, row: Row) -> str:
    text = _CELLS[column](row)
    if column not in _FILTERS or text.partition("/")[0] in ("-", "0", "0.0%"):
        return text
    count = Count(text)
    count.filters = _FILTERS[column] | {"method": row.arm} | ({"in": row.benchmark} if row.benchmark else {})
    return count


def _table(title: str, note: str, columns: list[str], rows: Iterable[Row]) -> Table:
    groups = [
        (scope(benchmark), [[label(row.arm), *(_cell(column, row) for column in columns)] for row in group])
        for benchmark, group in groupby(rows, lambda row: row.benchmark)
    ]
    return Table(title, note, ["Method", *columns], groups)


def comparison(summary: Summary, *, narrow: bool = False, program: bool = False, costed: bool = True) -> list[Table]:
    """The main table; if `narrow`, in two halves that fit 80 columns. A whole `program` has no `base` to compare."""
    cut_off = not program or any(row.cut_off is not None for row in summary.rows)
    costed = costed or summary.priced
    accuracy = [summary.measure, "vs base-forced", *["vs base"] * (not program)]
    if summary.control != CONTROL:
        has_both = any(row.method == CONTROL for row in summary.rows)
        accuracy = [summary.measure, "vs baseline", *["vs base-forced"] * has_both]
    cost = ["Tokens", *["Cost"] * costed, *["Prompt tokens", "Seconds"] * summary.timed, *["Cut off"] * cut_off]
    cost += ["Cache reuse", "Problems", "Graded", "Errors"]
    cost += ["Missing"] * any(row.missing for row in summary.rows)
    units = f"{_units(summary)}, {_INTERVALS}"
    spent = "Cut off is the share of first drafts that hit the method's limit or looped. " * cut_off + (
        "Tokens is the mean of the tokens that a method would generate alone. Methods share drafts, so the run "
        f"really generated {summary.tokens_spent:,} tokens, for results that would take {summary.tokens_alone:,}."
    )
    if any(row.cache_reuse is not None for row in summary.rows):
        spent += (
            " Cache reuse is the share found cached of the tokens that an earlier phase computed: a draft has none."
        )
    if summary.timed:
        spent += (
            " Prompt tokens count cached ones too. Seconds is the mean time to one result, under the run's own load, "
            "with each shared request counted in full."
        )
    if summary.priced:
        total = "what the run spent is unknown" if summary.cost is None else f"the run spent {dollars(summary.cost)}"
        spent += f" Cost is a method's mean for one result, in US dollars, if it ran alone; {total}."
    elif costed and any(row.scored for row in summary.rows):
        spent += " Cost is unknown if any request had no price."
    if narrow:
        title = "Score" if summary.scores else "Accuracy"
        return [_table(title, units, accuracy, summary.rows), _table("Cost", spent, cost, summary.rows)]
    return [_table("Comparison", f"{units} {spent}", accuracy + cost, summary.rows)]


def _units(summary: Summary) -> str:
    if summary.scale != SHARES:
        low, high = map(score_text, summary.scale)
        return f"Score is the metric's mean, on a scale taken to be {low} to {high}. Differences are paired"
    measure = "Score is the metric's mean" if summary.scores else "Pass@1, the share of right answers, is"
    return f"{measure} in percent and paired differences in points"


def metrics(summary: Summary) -> Table:
    """Empty unless the run has named metrics."""
    groups: dict[str, list[list[str]]] = {}
    for name in dict.fromkeys(name for row in summary.rows for name in row.by_metric):
        for row in summary.rows:
            cells = [label(name), label(row.arm), *metric_texts(row.by_metric.get(name))]
            groups.setdefault(scope(row.benchmark), []).append(cells)
    note = (
        "Each metric's mean and its paired difference, in percent and points if it lies from 0 to 1, "
        "with 95% intervals. The first decides the verdict."
    )
    return Table("Metrics", note, ["Metric", "Method", "Mean", f"vs {summary.control}"], list(groups.items()))


def model_tokens(summary: Summary) -> Table:
    """Empty unless the run used more than one model."""
    several = len({model for row in summary.rows for model in row.model_tokens}) > 1
    groups: dict[str, list[list[str]]] = {}
    for row in summary.rows if several else ():
        for model, tokens in row.model_tokens.items():
            groups.setdefault(scope(row.benchmark), []).append([label(row.arm), label(model), f"{tokens:,.0f}"])
    note = "The mean number of tokens that each model generated for one result, counted by its own tokenizer."
    return Table("Tokens by model", note, ["Method", "Model", "Tokens"], list(groups.items()))


def flips(summary: Summary) -> Table:
    rows = (row for row in summary.rows if row.flips)
    if summary.scores:
        low, high = map(score_text, summary.scale)
        note = (
            f"Results that scored more than their draft, of those whose draft was under {high} (rose), and less, of "
            f"those whose draft was over {low} (fell). A cut-off draft may rise just by being finished, so those are "
            "counted apart."
        )
        return _table("Rises and falls", note, _MOVES, rows)
    note = (
        "Wrong draft answers that ended right (fixed), and right ones that ended wrong (broke). "
        "Fixing a cut-off draft may be no more than finishing it, so those are counted apart."
    )
    return _table("Flips", note, _FLIPS, rows)


def rules(summary: Summary) -> Table:
    groups: dict[str, list[list[str]]] = {}
    for row in summary.rows:
        for name, rule in row.rules.items():
            counts = [_of(rule.draft, rule.results), _of(rule.final, rule.results), f"{rule.lost:,}"]
            groups.setdefault(scope(row.benchmark), []).append([label(row.arm), label(name), *counts])
    note = (
        "The results in which each rule held. Lost are those in which it held for the draft alone. "
        "A sentence is judged by the model, which may be wrong."
    )
    return Table("Rules", note, ["Method", "Rule", "Draft", "Final", "Lost"], list(groups.items()))


def critiques(summary: Summary) -> Table:
    return _table(
        "Critiques",
        "How often the first critique's verdict on the draft's answer was right, where it gave one."
        + f" A draft counts as wrong if it scored under {score_text(summary.scale.high)}." * summary.scores,
        ["Verdict right", "Wrong drafts caught", "False alarms"],
        (row for row in summary.rows if row.critiques),
    )


def ablation(summary: Summary) -> Table:
    """Empty unless the run has an arm to set against the full cycle."""
    compared = {row.benchmark for row in summary.rows if "rrs" in row.comparisons}
    return _table(
        "Ablation",
        "Each part of the cycle, and each rival for its tokens, against rrs. A difference below zero favours rrs."
        + " critique-only keeps the draft's answer; direct-revision revises with no critique."
        * any(row.method in ABLATIONS for row in summary.rows),
        [summary.measure, "vs the full cycle", "Tokens"],
        (r for r in summary.rows if r.benchmark in compared and (r.method == "rrs" or "rrs" in r.comparisons)),
    )


def samplers(summary: Summary) -> Table:
    """Empty unless the run has both `rrs-auto` and a control that only draws more drafts."""
    compared = {row.benchmark for row in summary.rows if "auto" in row.comparisons}
    return _table(
        "Against more drafts",
        "What the tokens buy as fresh drafts with the same verifier, or as one program. "
        "A difference below zero favours rrs-auto. It counts only if the control has spent at least as many tokens.",
        [summary.measure, "vs rrs-auto", "Tokens"],
        (r for r in summary.rows if r.benchmark in compared and (r.method == AUTO or "auto" in r.comparisons)),
    )


def confidence(summary: Summary) -> Table:
    return _table(
        "Confidence",
        "AUROC is the chance that a right answer has more confidence than a wrong one: 0.5 is a guess. Calibration "
        "error is the mean gap between confidence and accuracy. The last columns give the accuracy if only the surest "
        "answers are kept."
        + f" An answer counts as wrong if it scored under {score_text(summary.scale.high)}."
        * summary.scores,
        ["AUROC", "Mean", "Calibration error", "Right: of all", "Right: surest 80%", "Right: surest 50%"],
        (row for row in summary.rows if row.confidence and row.confidence.auroc is not None),
    )


def measure(summaries: Iterable[Summary]) -> str:
    """One name for what several runs measure."""
    return max(summaries, key=lambda summary: summary.scores).measure


def short_names(models: Iterable[str]) -> list[str]:
    """Without their publishers, if that leaves them distinct."""
    names = list(models)
    short = [name.rpartition("/")[2] for name in names]
    return short if len(set(short)) == len(short) else names


def models(summaries: dict[str, Summary]) -> list[Table]:
    """Several runs side by side: a table for each figure, and a column for each run."""
    runs = [{(row.benchmark, row.arm): row for row in summary.rows} for summary in summaries.values()]
    arms: dict[str | None, list[str]] = {}
    for benchmark, arm in dict.fromkeys(key for rows in runs for key in rows):
        arms.setdefault(benchmark, []).append(arm)

    def table(figure: str, note: str) -> Table:
        groups = []
        for benchmark in sorted(arms, key=lambda name: name is None):
            lines = []
            for arm in arms[benchmark]:
                cells = [_CELLS[figure](rows[benchmark, arm]) if (benchmark, arm) in rows else "-" for rows in runs]
                if set(cells) != {"-"}:
                    lines.append([label(arm), *cells])
            if lines:
                groups.append((scope(benchmark), lines))
        return Table(f"{figure}, by model", note, ["Method", *short_names(summaries)], groups)

    shares = {summary.scale == SHARES for summary in summaries.values()}

    def units(of_shares: str) -> str:
        mixed = f"In {of_shares} for a run whose scores lie from 0 to 1, and otherwise in the metric's units"
        return mixed if len(shares) > 1 else f"In {of_shares}" if all(shares) else "In the metric's units"

    untested = "Runs are not tested against each other."
    every = [
        table(measure(summaries.values()), f"{units('percent')}, with 95% intervals. {untested}"),
        table("vs base-forced", f"{units('points')}, paired within each run."),
        table("vs baseline", f"{units('points')}, paired within each run."),
        table("Tokens", "Each model's tokens are counted by its own tokenizer."),
    ]
    if any(summary.priced for summary in summaries.values()):
        every.append(table("Cost", "The mean for one result, in US dollars."))
    return [table for table in every if table.groups]
