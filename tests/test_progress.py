"""Progress where standard error is a file."""

import re

from rrs_program import progress
from tests.scripted import eventually


def test_a_log_gets_plain_lines_with_an_estimate_even_while_nothing_ends(monkeypatch, capsys):
    monkeypatch.setattr(progress, "FIRST_LINE_SECONDS", 0.01)
    monkeypatch.setattr(progress, "LINE_SECONDS", 0.01)
    clock, lines = [0.0], []

    def has_said(line):
        lines.extend(capsys.readouterr().err.splitlines())
        return lines.count(line) > 1

    with progress.ProgressBar() as bar:
        bar.get_time = lambda: clock[0]
        task = bar.add_task("[bold]Grading", total=2000)
        eventually(lambda: has_said("0 of 2,000 after 0:00:00. [bold]Grading"))
        bar.update(task, completed=500)
        clock[0] = 600.0
        eventually(lambda: has_said("500 of 2,000 after 0:10:00, about 0:30:00 left. [bold]Grading"))
    assert all(re.fullmatch(r"[ -~]+", line) for line in lines)


def test_the_estimate_counts_the_work_that_is_under_way():
    bar = progress.ProgressBar(shown=False)
    bar.get_time = lambda: 0.0
    task = bar.add_task("", total=100, at_once=39)
    bar.tasks[0].stop_time = 600.0
    bar.update(task, completed=1)
    assert progress.line_of(bar.tasks[0]) == "1 of 100 after 0:10:00, about 0:40:00 left."
    bar.update(task, completed=99)
    assert progress.line_of(bar.tasks[0]) == "99 of 100 after 0:10:00, about 0:00:06 left."


def test_short_work_says_nothing(capsys):
    with progress.ProgressBar() as bar:
        assert list(bar.track(range(3))) == [0, 1, 2]
    assert capsys.readouterr().err == ""
