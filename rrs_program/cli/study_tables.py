"""Print the tables of `rrs judge` and `rrs ratings import`."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from rrs_program.cli.terminal import out, plain

if TYPE_CHECKING:
    from rrs_program.evaluation.study import StudyTable


def print_tables(tables: "Iterable[StudyTable]") -> None:
    from rich.table import Column, Table

    for table in tables:
        grid = Table(*(Column(name, overflow="fold") for name in table.columns), box=None, pad_edge=False)
        for row in table.rows:
            grid.add_row(*map(plain, row))
        out.print(f"\n{plain(table.title)}", style="bold")
        out.print(grid)
        out.print(plain(table.note), style="dim")
