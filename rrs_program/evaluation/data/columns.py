"""Which columns of a table hold the problem, the gold answer and the id, and what their cells must be."""

import json
import logging
import re
from collections.abc import Iterable
from itertools import islice
from typing import Any

from rrs_program.answers.extract import last_box
from rrs_program.answers.options import listed
from rrs_program.errors import InputError
from rrs_program.evaluation.data import livecodebench
from rrs_program.evaluation.data.choices import Choices, option_columns
from rrs_program.evaluation.data.sources import Source
from rrs_program.evaluation.data.tables import Row, column_key, is_blank

# The usual names of each column. Of those that a table has, the earliest is used.
USUAL = {
    "problem": (
        *("problem", "question", "question_content", "problem_statement"),
        *("prompt", "query", "input", "instruction"),
    ),
    "gold": (
        *("gold", "gold_answer", "final_answer", "correct_answer", "expected_answer", "ground_truth"),
        *("answer", "target", "expected", "solution", "answer_key", "output"),
    ),
    "id": ("id", "problem_id", "question_id", "unique_id", "task_id", "idx"),
}
_USUAL_NAMES = {name for names in USUAL.values() for name in names}
_NO_RIVALS = ("solution", "output", "instruction")
BEFORE_THE_PROBLEM = ("instruction", "instructions", "context", "passage", "story", "article", "paragraph")
_ABOUT_THE_PROBLEM = re.compile(
    r"|unnamed.*|index|.*\bid|.*_id|subject|topic|category|type|level|difficulty|url|year|split|tags"
    r"|explanation|rationale|reasoning|notes?|comments?"
)
# What a spreadsheet leaves of 1/2 once it has taken it for a date, or of -x+1 once it has taken it for a formula.
MANGLED = re.compile(r"\d\d?-(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)|#(NAME\?|VALUE!|REF!|DIV/0!|N/A)")
FOOTER = re.compile(r"(grand |sub)?totals?:?|sum:?", re.IGNORECASE)
# 2,5 and 1.234,5 with a decimal comma, and an accountant's (3.25) and 3.25-. A comma before three digits is thousands.
_REGIONAL = re.compile(r"-?\d+([.\s]\d{3})*,(\d\d?|\d{4,})|-?(0|\d+([.\s]\d{3})+),\d{3}|\(\d+(\.\d+)?\)|\d+(\.\d+)?-")
_log = logging.getLogger(__name__)


def column_names(**chosen: str | None) -> dict[str, tuple[str, ...]]:
    """For each role, the name that the user chose, or else the usual ones."""
    return {role: (column_key(name),) if name else USUAL[role] for role, name in chosen.items()}


class Layout:
    """A table's columns as its first row has them. It reads each row into a problem's fields."""

    def __init__(self, source: Source, names: dict[str, tuple[str, ...]], number: int, row: Row) -> None:
        self.benchmark, self.first_number, self.first_keys = source.benchmark, number, set(row)
        self.coding = livecodebench.TESTS in row or source.benchmark.name == "livecodebench"
        self.names = {role: group for role, group in names.items() if not (self.coding and role == "gold")}
        self.columns = self._find(row)
        self.warned: set[str] = set()
        self._choices: Choices | None = None
        self._unseen: set[str] = set()
        has = ", ".join(repr(name[:40]) for name in islice(row, 20))
        if self.coding and livecodebench.TESTS not in row:
            raise InputError(f"{source}: row {number} has no {livecodebench.TESTS!r} column, only: {has}")
        for role, group in self.names.items():
            if role not in self.columns and group is not USUAL["id"]:
                raise InputError(
                    f"{source}: row {number} has no {role} column; name one with --{role}-column from: {has} "
                    f"(looked for {', '.join(group)})"
                )

    @property
    def has_options(self) -> bool:
        return self.benchmark.own and not self.coding and bool(self._option_columns)

    def study_options(self, rows: Iterable[Row]) -> None:
        """Take in all rows, before any is read."""
        self._choices = Choices(self._option_columns, rows, self._gold)

    @property
    def _option_columns(self) -> list[str]:
        return option_columns(dict.fromkeys(self.first_keys - set(self.columns.values())))

    def read(self, row: Row, index: int, where: str) -> dict[str, Any]:
        try:
            # JSON rows can differ, and a name that only later rows have would otherwise be passed over.
            if row.keys() != self.first_keys:
                for role, name in self._find(row).items():
                    if name not in self.first_keys:
                        raise InputError(f"has the {role} column {name!r}, which row {self.first_number} lacks")
            fields = self._fields(row, index)
        except InputError as error:
            raise InputError(f"{where}: {error}") from error
        if self.benchmark.own:
            self._warn_of_doubts(row, fields["gold"] or "", where)
        return fields

    def _find(self, row: Row) -> dict[str, str]:
        present = {role: [name for name in group if name in row] for role, group in self.names.items()}
        return {role: names[0] for role, names in present.items() if names}

    def _fields(self, row: Row, index: int) -> dict[str, Any]:
        problem = self._problem(row)
        if FOOTER.fullmatch(problem):
            raise InputError(f"{problem!r} is a spreadsheet's total, not a problem; delete the row")
        identifier = _cell(row, self.columns["id"]) if "id" in self.columns else str(index)
        fields = {"id": identifier, "benchmark": self.benchmark.name}
        if self.coding:
            return {**fields, "kind": "code", "gold": None, **livecodebench.code_fields(problem, row)}
        extras = {name: None if is_blank(row.get(name)) else _cell(row, name) for name in self.benchmark.extras}
        gold = self._gold(row)
        if self._choices and (options := self._choices.options(row)):
            problem += f"\n{listed(list(options.values()))}"
            gold = self._choices.letter(gold, options)
        elif self._choices and (text := self._choices.as_one_text(row, gold)):
            problem += f"\nOptions:\n{text}"
        return {**fields, "kind": "math", "problem": problem, "gold": gold, **extras}

    def _problem(self, row: Row) -> str:
        """With the instruction or the passage that a user's table has beside it."""
        column = self.columns["problem"]
        parts = [_cell(row, name) for name in self._preamble(row)]
        if "instruction" in self._preamble(row) and is_blank(row.get(column)):
            return "\n\n".join(parts)
        problem = _cell(row, column)
        return "\n\n".join([*(part for part in parts if part not in problem), problem])

    def _preamble(self, row: Row) -> list[str]:
        if not self.benchmark.own:
            return []
        names = [name for name in BEFORE_THE_PROBLEM if name not in self.columns.values()]
        return [name for name in names if isinstance(row.get(name), str) and row[name].strip()]

    def _gold(self, row: Row) -> str:
        column = self.columns["gold"]
        gold = _text(self.benchmark.gold(row.get(column)), f"the gold answer in {column!r}")
        if column == "solution" and (boxed := last_box(gold)) is not None:
            gold = _text(boxed, "the box in 'solution'")
        elif column == "solution" and "\n" in gold:
            raise InputError("the worked 'solution' has no \\boxed{} answer; name the answers with --gold-column")
        if MANGLED.fullmatch(gold):
            raise InputError(f"a spreadsheet has turned the gold answer into {gold!r}; retype it in a text cell")
        return gold

    def _warn_of_doubts(self, row: Row, gold: str, where: str) -> None:
        """Say, once for each kind, where a user's own table can be read in another way too."""
        doubts = {}
        if _REGIONAL.fullmatch(gold):
            doubts["number"] = (
                f"the gold answer {gold!r} is graded as typed; if it is one number, write it like -1234.5"
            )
        for role in ("problem", "gold"):
            used = self.columns.get(role, "")
            for other in self.names.get(role, ()):
                if other not in _NO_RIVALS and not is_blank(row.get(other)) and row[other] != row[used]:
                    doubts[role] = f"the {role} is read from {used!r}, not {other!r}; --{role}-column chooses"
        if unseen := [name for name in self._unused(row) if name not in self._unseen]:
            self._unseen.update(unseen)
            names = ", ".join(repr(name[:40]) for name in unseen[:20])
            advice = f"put what it needs in {self.columns['problem']!r}, or give a --signature"
            _log.warning("%s: the model will not see %s; %s", where, names, advice)
        for kind in sorted(doubts.keys() - self.warned):
            self.warned.add(kind)
            _log.warning("%s: %s", where, doubts[kind])

    def _unused(self, row: Row) -> list[str]:
        """The columns that may be part of the problem."""
        if self.coding:
            return []
        used = {*self.columns.values(), *self._preamble(row), *(self._choices.columns if self._choices else ())}
        names = [name for name in row if name not in used and name not in _USUAL_NAMES]
        return [name for name in names if not is_blank(row[name]) and not _is_about_the_problem(name, row[name])]


def _is_about_the_problem(name: str, cell: Any) -> bool:
    if name == "source":  # Where it comes from, or a text to translate or summarise.
        return len(str(cell).split()) <= 6
    return bool(_ABOUT_THE_PROBLEM.fullmatch(name))


def _cell(row: Row, column: str) -> str:
    return _text(row.get(column), repr(column))


def _text(cell: Any, what: str) -> str:
    if is_blank(cell) or cell == []:
        raise InputError(f"{what} is empty or missing")
    if isinstance(cell, list | dict | bytes):
        raise InputError(f"{what} is a {type(cell).__name__}, not one piece of text")
    return json.dumps(cell) if isinstance(cell, bool) else str(cell).strip()
