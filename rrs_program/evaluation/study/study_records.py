"""What the judge and people said about a run, as stored in its folder. See `docs/reference/formats.md`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, TypeVar

from rrs_program.errors import InputError
from rrs_program.evaluation.runs import Key, Record, Result, Run, locked, read_lines

FORMAT_VERSION = 1
JUDGEMENTS, KEY, RATINGS = "judgements.jsonl", "ratings-key.jsonl", "ratings.jsonl"

Values = dict[str, bool | int | str]


class Line(Record):
    format_version: int = FORMAT_VERSION


class About(Line):
    benchmark: str
    problem_id: str
    question: str
    digest: str
    """Of the text that was shown."""


class Judgement(About):
    """A line of `judgements.jsonl`."""

    judge: str
    status: Literal["ok", "unreadable", "too_long"]
    values: Values
    reply: str = ""
    """The judge's reasons; for an unreadable verdict, what it wrote."""
    left_out: int = 0
    """The characters that were cut to fit the judge's context."""


class KeyEntry(About):
    """A line of `ratings-key.jsonl`: whose text a row of a sheet shows."""

    item: str
    results: list[Key]


class Rating(About):
    """A line of `ratings.jsonl`: one person's row of a sheet."""

    rater: str
    item: str
    values: Values
    comment: str = ""
    sheet: str = ""


L = TypeVar("L", bound=Line)


def _read(path: Path, model: type[L]) -> Iterator[L]:
    # The version first, since a newer line need not have today's fields.
    if (newest := max((line.format_version for _, line in read_lines(path, Line)), default=0)) > FORMAT_VERSION:
        raise InputError(f"{path} has format {newest}, from a newer RRS: upgrade to open it")
    return (line for _, line in read_lines(path, model))


def judgements(run: Run) -> dict[str, dict[str, Judgement]]:
    """By judge and digest. A later line replaces an earlier one."""
    found: dict[str, dict[str, Judgement]] = {}
    for line in _read(run.folder / JUDGEMENTS, Judgement):
        found.setdefault(line.judge, {})[line.digest] = line
    return found


def ratings(run: Run) -> dict[str, dict[str, Rating]]:
    """By rater and digest. A later line replaces an earlier one."""
    found: dict[str, dict[str, Rating]] = {}
    for line in _read(run.folder / RATINGS, Rating):
        found.setdefault(line.rater, {})[line.digest] = line
    return found


def key_entries(run: Run) -> list[KeyEntry]:
    return list(_read(run.folder / KEY, KeyEntry))


def graded_results(run: Run) -> list[Result]:
    results = [result for result in run.results() if result.correct is not None]
    if not results:
        raise InputError(f"{run.folder} has no graded results: `rrs eval` makes them")
    return results


def writing(path: Path) -> AbstractContextManager[object]:
    return locked(path.parent, f".{path.name}.lock")
