"""The report's tables as plain cells, so that the terminal, Markdown and the page show the same figures."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from rrs_program.evaluation.rows import Row
from rrs_program.evaluation.summary import ABLATIONS, Summary, accuracy_text, difference_text


@dataclass(frozen=True)
class Table:
    title: str
    note: str
    columns: list[str]
    groups: list[tuple[str, list[list[str]]]]
    """Rows under a heading, which may be empty."""

    @property
    def textual(self) -> list[bool]:
        """By column, whether it holds names, which align left, and not figures."""
        rows = [row for _, group in self.groups for row in group]
        return [not column or any(row[column][:1].isalpha() for row in rows) for column in range(len(self.columns))]


def label(value: Any) -> str:
    """A name on one line, with whatever does not print spelled out."""
    return "".join(letter if letter.isprintable() else ascii(letter)[1:-1] for letter in str(value))


def scope(benchmark: str | None) -> str:
    return "(pooled)" if benchmark is None else label(benchmark)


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


_CELLS: dict[str, Callable[[Row], str]] = {
    "Pass@1": lambda row: accuracy_text(row.pass_at_1),
    "vs base": lambda row: difference_text(row.comparisons.get("base")),
    "vs base-forced": lambda row: difference_text(row.comparisons.get("base_forced")),
    "vs the full cycle": _versus_cycle,
    "#Tk": lambda row: "-" if row.tokens is None else f"{row.tokens:,.0f}",
    "Drafts cut off": lambda row: _percent(row.cut_off),
    "Cache reuse": lambda row: _percent(row.cache_reuse),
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
_ACCURACY = ["Pass@1", "vs base", "vs base-forced"]
_COST = ["#Tk", "Drafts cut off", "Cache reuse", "Graded", "Errors"]
_INTERVALS = (
    "Pass@1 is in percent and paired differences in points, with 95% intervals clustered by problem. "
    "A star marks a difference that holds at the 5% level: after Holm's adjustment, but for the verdict's own."
)


def _table(title: str, note: str, columns: list[str], rows: Iterable[Row]) -> Table:
    groups = [
        (scope(benchmark), [[label(row.arm), *(_CELLS[column](row) for column in columns)] for row in group])
        for benchmark, group in groupby(rows, lambda row: row.benchmark)
    ]
    return Table(title, note, ["Method", *columns], groups)


def comparison(summary: Summary, *, narrow: bool = False) -> list[Table]:
    """The main table; if `narrow`, in two halves that fit 80 columns."""
    cost = _COST + ["Missing"] * any(row.missing for row in summary.rows)
    spent = (
        f"#Tk is the mean of the tokens that a method would generate alone: {summary.tokens_alone:,} in all. "
        f"Methods share drafts, and the run really generated {summary.tokens_spent:,}."
    )
    if narrow:
        return [_table("Accuracy", _INTERVALS, _ACCURACY, summary.rows), _table("Cost", spent, cost, summary.rows)]
    return [_table("Comparison", f"{_INTERVALS} {spent}", _ACCURACY + cost, summary.rows)]


def flips(summary: Summary) -> Table:
    return _table(
        "Flips",
        "Wrong draft answers that ended right (fixed), and right ones that ended wrong (broke). "
        "Fixing a cut-off draft may be no more than finishing it, so those are counted apart.",
        ["Finished: fixed", "Finished: broke", "Cut off: fixed", "Cut off: broke"],
        (row for row in summary.rows if row.flips),
    )


def critiques(summary: Summary) -> Table:
    return _table(
        "Critiques",
        "How often the first critique's verdict on the draft's answer was right, where it gave one.",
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
        ["Pass@1", "vs the full cycle", "#Tk"],
        (r for r in summary.rows if r.benchmark in compared and (r.method == "rrs" or "rrs" in r.comparisons)),
    )


def models(summaries: dict[str, Summary]) -> Table:
    """Several runs side by side, by their names."""
    groups: dict[str | None, list[list[str]]] = {}
    columns = ["Pass@1", "vs base-forced", "#Tk"]
    for name, summary in summaries.items():
        for row in summary.rows:
            groups.setdefault(row.benchmark, []).append([name, label(row.arm), *(_CELLS[c](row) for c in columns)])
    return Table(
        "Models side by side",
        "Differences are paired within a run. Runs are not tested against each other.",
        ["Model", "Method", *columns],
        [(scope(benchmark), groups[benchmark]) for benchmark in sorted(groups, key=lambda name: name is None)],
    )
