"""A table as plain cells, so that the terminal, Markdown and the page show the same figures."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import groupby

from rrs_program.evaluation.analysis.confidence import Confidence
from rrs_program.evaluation.analysis.rows import Row
from rrs_program.evaluation.analysis.texts import accuracy_text, difference_text, dollars, label, seconds_text
from rrs_program.evaluation.study.figures import StudyTable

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


def out_of(part: int, whole: int) -> str:
    return f"{part:,}/{whole:,}" if whole else "-"


def _flips(row: Row, drafts: str, fixed: bool) -> str:
    flips = row.flips.get(drafts)
    return "-" if not flips else out_of(flips.fixed, flips.wrong) if fixed else out_of(flips.broke, flips.right)


def _versus_cycle(row: Row) -> str:
    comparison = row.comparisons.get("rrs")
    against = f" vs {label(comparison.against)}" if comparison and comparison.against != "rrs" else ""
    return difference_text(comparison) + against


def _of_confidence(figure: Callable[[Confidence], float | None], style: str) -> Callable[[Row], str]:
    return lambda row: "-" if not row.confidence or (value := figure(row.confidence)) is None else format(value, style)


CELLS: dict[str, Callable[[Row], str]] = {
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
    "Wrong drafts caught": lambda row: out_of(row.critiques.caught, row.critiques.wrong) if row.critiques else "-",
    "False alarms": lambda row: out_of(row.critiques.false_alarms, row.critiques.right) if row.critiques else "-",
}
FLIPS = ["Finished: fixed", "Finished: broke", "Cut off: fixed", "Cut off: broke"]
MOVES = [name.replace("fixed", "rose").replace("broke", "fell") for name in FLIPS]
CELLS |= {"Score": CELLS["Pass@1"]} | {move: CELLS[flip] for move, flip in zip(MOVES, FLIPS, strict=True)}
_FILTERS: dict[str, dict[str, str]] = {
    "Graded": {"outcome": "graded"},
    "Errors": {"outcome": "error"},
    "Cut off": {"outcome": "cut off"},
}
_FILTERS |= {name: {"draft": name.partition(":")[0].lower(), "outcome": name.split()[-1]} for name in FLIPS + MOVES}


def _cell(column: str, row: Row) -> str:
    text = CELLS[column](row)
    if column not in _FILTERS or text.partition("/")[0] in ("-", "0", "0.0%"):
        return text
    count = Count(text)
    count.filters = _FILTERS[column] | {"method": row.arm} | ({"in": row.benchmark} if row.benchmark else {})
    return count


def table_of(title: str, note: str, columns: list[str], rows: Iterable[Row]) -> Table:
    groups = [
        (scope(benchmark), [[label(row.arm), *(_cell(column, row) for column in columns)] for row in group])
        for benchmark, group in groupby(rows, lambda row: row.benchmark)
    ]
    return Table(title, note, ["Method", *columns], groups)
