"""Read people's sheets back into a run: all of them, or none."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from rrs_program.errors import InputError
from rrs_program.evaluation.data.tables import Row, column_key, is_blank, read_rows
from rrs_program.evaluation.runs import Run, read_lines, replace_file
from rrs_program.evaluation.study import study_records
from rrs_program.evaluation.study.scales import READERS
from rrs_program.evaluation.study.sheets import HEADINGS, MARKS
from rrs_program.evaluation.study.study_records import KeyEntry, Rating, Values

_OWN = ("item", "rater", "comment", *HEADINGS)
_SKIPPED = ("", "-", "–", "—", "n/a", "na")
_MAX_FAULTS = 10


@dataclass(frozen=True)
class Sheet:
    path: Path
    rows: list[Rating]
    """Unrated rows too."""
    named: bool
    """Whether the rater's name was given, and not taken from the file's."""


@dataclass(frozen=True)
class Import:
    sheets: list[Sheet]
    changes: Counter[str]
    """Rows that are `new`, `replaced`, `withdrawn` or `unchanged`."""


def import_sheets(run: Run, paths: Sequence[Path], *, rater: str | None = None, encoding: str | None = None) -> Import:
    """A row replaces what the same rater said of the same text before. The earlier line stays in the file."""
    key = {entry.item: entry for entry in study_records.key_entries(run)}
    if not key:
        raise InputError(
            f"{run.folder} has no {study_records.KEY}: import into the run that the sheets were exported from"
        )
    sheets = [read_sheet(path, key, rater, encoding) for path in paths]
    path = run.folder / study_records.RATINGS
    with study_records.writing(path):
        stored = study_records.ratings(run)
        spellings = {name.casefold(): name for name in stored}
        changes: Counter[str] = Counter()
        fresh = []
        for sheet, row in _merged(sheets):
            row.rater = spellings.setdefault(row.rater.casefold(), row.rater)
            old = stored.get(row.rater, {}).get(row.digest)
            if _said(row) == (_said(old) if old else None):
                changes["unchanged"] += bool(_said(row))
                continue
            if old and _said(old) and not sheet.named and old.sheet != row.sheet:
                raise InputError(
                    f"{sheet.path} names no rater, and would replace the ratings from {old.sheet}: give --rater"
                )
            changes["new" if not (old and _said(old)) else "replaced" if _said(row) else "withdrawn"] += 1
            fresh.append(row)
        earlier = (line for _, line in read_lines(path, Rating))
        replace_file(path, (line.model_dump_json() for line in chain(earlier, fresh)))
    return Import(sheets, changes)


def _said(row: Rating) -> tuple[Values, str] | None:
    return (row.values, row.comment) if row.values or row.comment else None


def _merged(sheets: list[Sheet]) -> Iterator[tuple[Sheet, Rating]]:
    """One row for each rater and text. Copies that were each filled in part complete one another."""
    rows: dict[tuple[str, str], tuple[Sheet, Rating]] = {}
    for sheet in sheets:
        for row in sheet.rows:
            place = row.rater.casefold(), row.digest
            other_sheet, other = rows.get(place, (sheet, row))
            if _said(row) and _said(other) and _said(row) != _said(other):
                raise InputError(
                    f"{other_sheet.path} and {sheet.path} both give {row.rater}'s rating of item {row.item}, and "
                    "differ: leave one out, or write each rater's name in the column 'rater'"
                )
            rows[place] = (other_sheet, other) if _said(other) else (sheet, row)
    return iter(rows.values())


def read_sheet(path: Path, key: dict[str, KeyEntry], rater: str | None = None, encoding: str | None = None) -> Sheet:
    faults: list[str] = []
    read: list[tuple[int, dict[str, str], KeyEntry, Values]] = []
    for number, given in read_rows(path, [*_OWN, *HEADINGS.values()], encoding=encoding):
        row = _own_cells(path, given)
        if "item" not in row:
            raise InputError(f"{path}: has no column 'item', so it is not a sheet from `rrs ratings export`")
        if (entry := key.get(row["item"].strip("'").lower())) is None:
            # A row with no marks or comment loses nothing: it is a note, or the rest of a broken cell.
            if any(row.get(name) for name in (*HEADINGS, "comment")):
                faults.append(f"row {number}, column 'item': {row['item'][:40]!r} is not an item of this run's sheets")
            continue
        values: Values = {}
        for mark in HEADINGS:
            asked, cell = mark in MARKS[entry.question], row.get(mark, "")
            if asked and mark not in row:
                raise InputError(f"{path}: has no column {HEADINGS[mark]!r}; put it back, even if it stays empty")
            if cell.casefold() in _SKIPPED:
                continue
            if not asked:
                faults.append(f"row {number}, column {mark!r}: this item does not have that question")
                continue
            try:
                values[mark] = READERS[mark](cell)
            except ValueError as wanted:
                faults.append(f"row {number}, column {mark!r}: {cell[:40]!r} is not {wanted}")
        read.append((number, row, entry, values))

    names = {row["rater"].casefold(): row["rater"] for _, row, _, _ in reversed(read) if row.get("rater")}
    if rater := _tidy(rater):
        if others := [name for name in names.values() if name.casefold() != rater.casefold()]:
            raise InputError(f"{path}: names the rater {others[0]!r}, but --rater says {rater!r}")
    elif len(names) == 1:
        (rater,) = names.values()
    rows = []
    seen: dict[tuple[str, str], tuple[int, Values]] = {}
    for number, row, entry, values in read:
        if not (name := rater or (row["rater"] if names else _tidy(path.stem))):
            faults += [f"row {number}, column 'rater': is blank, and the sheet names several raters"] * bool(values)
            continue
        about = entry.model_dump(include={"benchmark", "problem_id", "question", "digest", "item"})
        rating = Rating(rater=name, values=values, comment=row.get("comment", ""), sheet=str(path.resolve()), **about)
        rows.append(rating)
        if values:
            first, earlier = seen.setdefault((name.casefold(), entry.digest), (number, values))
            if earlier != values:
                faults.append(f"row {number}, column 'item': repeats row {first} with other marks")
    if faults:
        more = f"; and {len(faults) - _MAX_FAULTS} more" * (len(faults) > _MAX_FAULTS)
        raise InputError(f"{path}: {'; '.join(faults[:_MAX_FAULTS])}{more}. Nothing was imported")
    if not seen:
        raise InputError(f"{path}: holds no ratings of this run's items. Was it saved after it was filled in?")
    return Sheet(path, rows, named=bool(rater or names))


def _own_cells(path: Path, row: Row) -> dict[str, str]:
    """The cells that a rater fills in, under their names without the hint in brackets."""
    cells: dict[str, str] = {}
    for heading, cell in row.items():
        if (name := column_key(re.split(r"[(\[（［]", heading)[0]).strip("_")) in _OWN:
            if name in cells:
                raise InputError(f"{path}: has two columns named {name!r}; give each rater a sheet")
            cells[name] = _tidy(cell)
    return cells


def _tidy(cell: object) -> str:
    return "" if is_blank(cell) else " ".join(unicodedata.normalize("NFC", str(cell)).replace("\u200b", "").split())
