"""Print the tables of `rrs judge` and `rrs ratings import`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rich.table import Column, Table

from rrs_program.cli.terminal import out, plain

if TYPE_CHECKING:
    from rrs_program.evaluation.study.figures import StudyTable


def print_tables(tables: "Iterable[StudyTable]") -> None:
    for table in tables:
        columns = (Column(name, overflow="fold") for name in table.columns)
        grid = Table(*columns, box=None, pad_edge=False, padding=(0, 1, 0, 0))
        for row in table.rows:
            grid.add_row(*map(plain, row))
        out.print(f"\n{plain(table.title)}", style="bold")
        out.print(grid)
        out.print(plain(table.note), style="dim")
