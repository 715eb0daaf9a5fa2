"""Progress on standard error: a moving bar in a terminal, and elsewhere a plain line now and then."""

import threading
from datetime import timedelta

from rich.console import Console
from rich.progress import (
    BarColumn,
    MofNCompleteColumn,
    Progress,
    Task,
    TextColumn,
    TimeElapsedColumn,
    TimeRemainingColumn,
)
from rich.table import Column

FIRST_LINE_SECONDS, LINE_SECONDS = 15.0, 60.0


class ProgressBar(Progress):
    def __init__(self, shown: bool = True, transient: bool = False):
        console = Console(stderr=True)
        last = Column(no_wrap=True, overflow="ellipsis", ratio=1)
        super().__init__(
            BarColumn(bar_width=16),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TimeRemainingColumn(),
            TextColumn("{task.description}", markup=False, table_column=last),
            console=console,
            disable=not (shown and console.is_terminal),
            transient=transient,
            expand=True,
            redirect_stdout=False,
            refresh_per_second=2,
            speed_estimate_period=1800,  # Results come minutes apart, and in bursts.
        )
        self._writes_lines = shown and not console.is_terminal
        self._stopped = threading.Event()

    def start(self) -> None:
        super().start()
        if self._writes_lines:
            threading.Thread(target=self._write_lines, name="rrs-progress", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        if not self.disable:  # It would print an empty line.
            super().stop()

    def _write_lines(self) -> None:
        wait = FIRST_LINE_SECONDS
        while not self._stopped.wait(wait):
            for task in self.tasks:
                if task.visible and not task.finished:
                    self.console.out(line_of(task), highlight=False)
            wait = LINE_SECONDS


def line_of(task: Task) -> str:
    elapsed = task.elapsed or 0.0
    line = f"{task.completed:,.0f}"
    if task.total:
        line += f" of {task.total:,.0f}"
    line += f" after {timedelta(seconds=round(elapsed))}"
    if task.total and task.completed:
        # What runs at once is half done in the mean. Without that, the first estimate is many times too long.
        others = min(task.fields.get("at_once", 1), task.total - task.completed) - 1
        done = task.completed + max(others, 0) / 2
        left = elapsed * (task.total - done) / done
        line += f", about {timedelta(seconds=round(left))} left"
    return f"{line}. {task.description}".strip()
