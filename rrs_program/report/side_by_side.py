"""Several runs side by side."""

from collections.abc import Iterable

from rrs_program.evaluation.analysis.overview import Summary
from rrs_program.evaluation.analysis.statistics import SHARES
from rrs_program.evaluation.analysis.texts import label
from rrs_program.report.cells import CELLS, Table, scope


def measure(summaries: Iterable[Summary]) -> str:
    """One name for what several runs measure."""
    return max(summaries, key=lambda summary: summary.scores).measure


def short_names(models: Iterable[str]) -> list[str]:
    """Without their publishers, if that leaves them distinct."""
    names = list(models)
    short = [name.rpartition("/")[2] for name in names]
    return short if len(set(short)) == len(short) else names


def models(summaries: dict[str, Summary]) -> list[Table]:
    """A table for each figure, and a column for each run."""
    runs = [{(row.benchmark, row.arm): row for row in summary.rows} for summary in summaries.values()]
    arms: dict[str | None, list[str]] = {}
    for benchmark, arm in dict.fromkeys(key for rows in runs for key in rows):
        arms.setdefault(benchmark, []).append(arm)

    def table(figure: str, note: str) -> Table:
        groups = []
        for benchmark in sorted(arms, key=lambda name: name is None):
            lines = []
            for arm in arms[benchmark]:
                cells = [CELLS[figure](rows[benchmark, arm]) if (benchmark, arm) in rows else "-" for rows in runs]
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
