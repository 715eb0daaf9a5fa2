"""Fill a signature's fields from a table's columns."""

import logging
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import cached_property, partial
from itertools import islice
from typing import Any

from dspy.adapters.utils import annotation_allows_none
from pydantic.fields import FieldInfo

from rrs_program.errors import InputError
from rrs_program.evaluation.data.choices import option_columns
from rrs_program.evaluation.data.columns import BEFORE_THE_PROBLEM, FOOTER, MANGLED, USUAL
from rrs_program.evaluation.data.mangled import NUMBERS_AS_WRITTEN
from rrs_program.evaluation.data.sources import Source
from rrs_program.evaluation.data.spellings import Column
from rrs_program.evaluation.data.tables import Number, Row, column_key, is_blank, with_numbers
from rrs_program.tasks import Task
from rrs_program.tasks.builtin import file_of
from rrs_program.tasks.values import typed

_log = logging.getLogger(__name__)


class Fields:
    """Each field is read from the column of its name. Other columns go along as they are, for the metric."""

    def __init__(self, source: Source, task: Task, chosen: dict[str, str | None]):
        self.source, self.task, self.fields = source, task, task.inputs | task.outputs
        self.columns = {name: column_key(name) for name in self.fields}
        for role, side in (("problem", task.inputs), ("gold", task.outputs)):
            if column := chosen[role]:
                if len(side) > 1:
                    raise InputError(f"--{role}-column cannot fill {' and '.join(side)}: name a column after each")
                self.columns[next(iter(side))] = column_key(column)
        if len(set(self.columns.values())) < len(self.columns):
            raise InputError(f"two of the fields {', '.join(self.fields)} would be read from one column")
        self.ids = (column_key(chosen["id"]),) if chosen["id"] else USUAL["id"]
        self.needed = {self.columns[name] for name, field in task.inputs.items() if not _optional(field)}
        self.needed |= {column_key(chosen[role] or "") for role in ("gold", "id") if chosen[role]}
        self.wanted = {*self.columns.values(), *self.ids}
        self._first: set[str] | None = None
        self._warned: set[str] = set()
        self.rows: Iterable[Row] = ()
        """All of the table's, for a cell that is in doubt."""
        self._spellings = {
            name: Column(field.annotation, partial(self._texts, self.columns[name]))
            for name, field in self.fields.items()
        }

    def read(self, row: Row, index: int, where: str) -> dict[str, Any]:
        if missing := sorted(self.needed - row.keys()):
            has = ", ".join(repr(name[:40]) for name in islice(row, 20))
            raise InputError(f"{where} has no column {missing[0]!r}, only: {has}")
        if not self._first:
            self._first = set(row)
            self._warn_of_unseen(row, where)
        first = next(iter(row.values()))
        if isinstance(first, str) and FOOTER.fullmatch(first.strip()) and any(map(is_blank, row.values())):
            raise InputError(f"{where}: {first!r} is a spreadsheet's total, not a problem; delete the row")
        example = {name: with_numbers(cell) for name, cell in row.items() if name and name not in self.columns.values()}
        for name, column in self.columns.items():
            try:
                if column in row or column in self._first:
                    example |= self._field(name, row.get(column), where)
            except InputError as error:
                raise InputError(f"{where}: {column!r} {error}") from None
        example[NUMBERS_AS_WRITTEN] = {
            name: row[self.columns[name]].strip()
            for name in self.task.outputs
            if isinstance(example.get(name), int | float | Decimal) and type(row[self.columns[name]]) is str
        }
        if "id" not in self.fields:
            example["id"] = _identifier(row, [name for name in self.ids if name not in self.columns.values()], index)
        return {"benchmark": self.source.benchmark.name} | example

    def _field(self, name: str, cell: Any, where: str) -> dict[str, Any]:
        field = self.fields[name]
        if is_blank(cell):
            if _optional(field):
                return {} if name in self.task.inputs else {name: None}
            if name in self.task.outputs or field.annotation is not str or len(self.task.inputs) == 1:
                raise InputError(f"is empty; fill it in, or let the signature allow that: `{name}: ... | None`")
            if name not in self._warned:
                self._warned.add(name)
                _log.warning("%s: %r is empty, and the model is shown it so", where, self.columns[name])
            return {name: ""}
        if isinstance(cell, str):
            # A first line's indentation may be code's.
            text = cell.strip("\r\n").rstrip() if "\n" in cell.strip() else cell.strip()
            if MANGLED.fullmatch(text) and (name in self.task.outputs or text.startswith("#")):
                raise InputError(f"has been turned into {text!r} by a spreadsheet; retype it in a text cell")
            if not isinstance(cell, Number):
                text = self._spellings[name].plainly(text)
            value = typed(text, field)
            is_missing = isinstance(value, float) and is_blank(value)  # NaN
            return self._field(name, None, where) if is_missing else {name: value}
        if field.annotation is str and isinstance(cell, list | dict | bytes):
            raise InputError(f"is a {type(cell).__name__}, not text; give `{name}` its type in the signature")
        if field.annotation is str:
            return {name: str(cell)}
        try:
            return {name: typed(with_numbers(cell), field)}
        except InputError:  # Such as 2024 in a list of texts.
            return {name: typed(cell, field)}

    @cached_property
    def _table(self) -> list[Row]:
        return list(self.rows)

    def _texts(self, column: str) -> Iterator[str]:
        return (row[column].strip() for row in self._table if isinstance(row.get(column), str))

    def _warn_of_unseen(self, row: Row, where: str) -> None:
        parts = [*(name for name in BEFORE_THE_PROBLEM if name in row), *option_columns(row)]
        if unseen := [name for name in parts if name not in self.columns.values()]:
            names = ", ".join(map(repr, unseen))
            _log.warning("%s: the model will not see %s; if it should, name them among the inputs", where, names)


class Builtin:
    """The rows of a built-in task, which its own file turns into fields."""

    def __init__(self, source: Source, chosen: dict[str, str | None]):
        self.benchmark, self.file = source.benchmark, file_of(source.benchmark.kind)
        self.ids = (column_key(chosen["id"]),) if chosen["id"] else (*USUAL["id"], "rank")
        self.wanted = {*self.file.COLUMNS, *self.ids}

    def read(self, row: Row, index: int, where: str) -> dict[str, Any]:
        if missing := [name for name in self.file.COLUMNS if not isinstance(row.get(name), str)]:
            raise InputError(f"{where} has no text in the column {missing[0]!r}, which {self.benchmark.name} needs")
        names = {"id": _identifier(row, self.ids, index), "benchmark": self.benchmark.name, "kind": self.benchmark.kind}
        return names | {name: str(text) for name, text in self.file.fields(row).items()}


def _optional(field: FieldInfo) -> bool:
    return not field.is_required() or annotation_allows_none(field.annotation)


def _identifier(row: Row, names: Any, index: int) -> str:
    return next((str(row[name]).strip() for name in names if not is_blank(row.get(name))), str(index))
