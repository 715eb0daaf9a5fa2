"""The rule that a query runs on a SQLite database. It can only read that one file."""

import re
import sqlite3
import time
from contextlib import closing
from difflib import get_close_matches
from pathlib import Path

from pydantic import PositiveFloat

from rrs_program.errors import InputError
from rrs_program.rules.rule import Rule
from rrs_program.rules.spelling import library

_READING = (sqlite3.SQLITE_SELECT, sqlite3.SQLITE_READ, sqlite3.SQLITE_FUNCTION, sqlite3.SQLITE_RECURSIVE)
_FENCED = re.compile(r"(?s)\s*```\w*\n(.*?)```\s*")
_MISSING = re.compile(r"(no such column|ambiguous column name|no such table): (?:\S+\.)?(.+)")
_LONGEST_VALUE = 64 << 20
_MOST_TABLES = 6
Schema = dict[str, list[str]]


@library
def sql_runs(database: Path, *, rows: bool = False, seconds: PositiveFloat = 10, on: str | None = None) -> Rule:
    """It is one query that runs on this SQLite file in so many seconds. With `rows`, it also returns some."""

    def fault(query: str, _: object) -> str:
        with closing(_open(database)) as connection:
            schema = _schema(connection, database)
            deadline = time.monotonic() + seconds
            connection.set_progress_handler(lambda: time.monotonic() > deadline, 1000)
            connection.set_authorizer(_allow_reading)
            try:
                cursor = connection.execute(query)
                has_rows = any([any(cell is not None for cell in row) for row in cursor])  # noqa: C419
            except (sqlite3.Error, ValueError) as error:
                return _explain(error, query, schema, seconds)
        if cursor.description is None:
            return "It is no query."
        return "The query runs, but finds nothing." if rows and not has_rows else ""

    def edit(query: str) -> str:
        fenced = _FENCED.fullmatch(query)
        return fenced[1].strip() if fenced else query

    return Rule("Write one SQLite query that runs" + (" and returns rows." if rows else "."), fault, on, edit=edit)


def _open(database: Path) -> sqlite3.Connection:
    path = database.expanduser().resolve()
    if not path.is_file():
        raise InputError(f"the rule sql_runs: there is no file {database}")
    connection = sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)
    connection.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _LONGEST_VALUE)
    connection.text_factory = bytes  # A cell that is not UTF-8 is no fault of the query.
    return connection


def _schema(connection: sqlite3.Connection, database: Path) -> Schema:
    query = "SELECT m.name, c.name FROM sqlite_master m, pragma_table_info(m.name) c WHERE m.type = 'table'"
    schema: Schema = {}
    try:
        for table, column in connection.execute(query):
            schema.setdefault(table.decode(), []).append(column.decode())
    except sqlite3.Error as error:
        raise InputError(f"the rule sql_runs cannot read {database}: {error}") from None
    return schema


def _allow_reading(action: int, *_: object) -> int:
    return sqlite3.SQLITE_OK if action in _READING else sqlite3.SQLITE_DENY


def _explain(error: Exception, query: str, schema: Schema, seconds: float) -> str:
    """The names of tables and columns help the model. It is shown no row."""
    if str(error) == "interrupted":
        return f"The query was still running after {seconds:g} s."
    if str(error) == "not authorized":
        return "It does more than read."
    said = f"The query fails: {str(error).rstrip('.')}."
    missing = _MISSING.fullmatch(str(error))
    if not missing:
        return said
    kind, name = missing.groups()
    if kind == "no such table":
        return f"{said} The nearest tables are {', '.join(get_close_matches(name, schema, 3, 0))}."
    owners = [table for table, columns in schema.items() if name.lower() in map(str.lower, columns)]
    used = [table for table in schema if re.search(rf"(?i)\b{re.escape(table)}\b", query)]
    if kind == "ambiguous column name":
        return f"{said} Write its table before it."
    where = f"Only these tables have {name}: {', '.join(owners[:_MOST_TABLES])}." if owners else f"No table has {name}."
    tables = list(dict.fromkeys(used + owners))[:_MOST_TABLES]
    return " ".join([said, where, *(f"{table} has {', '.join(schema[table])}." for table in tables)])
