"""Read a user's table, however it was saved, with text kept as text.

`datasets` and pandas infer types, which turns `007` into 7 and `NA` into nothing, so the parsers are the plain ones.
"""

import codecs
import csv
import gzip
import io
import json
import logging
import re
import zlib
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any, TextIO

import charset_normalizer

from rrs_program.errors import InputError, require
from rrs_program.evaluation.data.escapes import DOUBLE, with_backslashes

Row = dict[str, Any]

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson", ".parquet")
STREAM_OVER = 16 << 20  # Bytes. A larger file is never held whole, so its encoding cannot be judged beforehand.
MAX_TEXT = 1 << 29  # Characters in one line, cell or JSON document. LiveCodeBench has lines of about 100 MB.
HEADER_WITHIN = 50  # Rows.
_SEPARATORS = ",\t;|"
_log = logging.getLogger(__name__)


class Number(str):
    """A JSON number, as it was spelled."""


def with_numbers(cell: Any) -> Any:
    """A cell with its JSON numbers as numbers."""
    if isinstance(cell, dict):
        return {name: with_numbers(member) for name, member in cell.items()}
    if isinstance(cell, list):
        return list(map(with_numbers, cell))
    return json.loads(cell) if isinstance(cell, Number) else cell


def read_rows(
    path: str | Path, columns: Collection[str] = (), *, encoding: str | None = None, verbatim: str = "output"
) -> Iterator[tuple[int, Row]]:
    """Yield `(row number, row)` for each row that is not empty. Keys are spelled by `column_key`.

    `columns` are the names that the caller looks for: they tell the header from a title, and one separator from
    another. Rows are numbered as the user sees them: a spreadsheet's rows, the lines of JSON Lines, else from 1.
    JSON numbers arrive as text, as they were spelled. The `columns` are checked for LaTeX with single backslashes,
    all but the `verbatim` one, which a model or a program wrote.
    """
    path, wanted = Path(path), frozenset(map(column_key, columns))
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if not path.is_file():
        raise InputError(f"{path}: {'is not a file' if path.exists() else 'no such file'}")
    if suffix not in SUFFIXES:
        raise InputError(f"{path}: cannot read this kind of file; save it as .csv, .tsv, .json, .jsonl or .parquet")
    try:
        if suffix == ".parquet":
            yield from tidy(_parquet(path), wanted)
        else:
            with _open(path, encoding) as stream:
                rows = tidy((_json if "json" in suffix else _delimited)(stream, wanted), wanted)
                yield from with_backslashes(path, rows, wanted - {verbatim}) if "json" in suffix else rows
    except UnicodeError as error:
        raise InputError(f"{path}: is not {encoding or 'UTF-8'} text; save it as UTF-8, or give --encoding") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{path}: is not a whole gzip file ({error})") from error
    except RecursionError as error:
        raise InputError(f"{path}: the JSON is nested too deeply (hundreds of levels)") from error
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


@lru_cache(maxsize=4096)
def column_key(name: str) -> str:
    """One spelling for `Final Answer`, `final-answer`, `finalAnswer` and `FINAL_ANSWER`: `final_answer`."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.strip().strip("\ufeff\u200b"))
    return re.sub(r"[\s-]+", "_", words.strip()).casefold()


def tidy(rows: Iterable[tuple[int, Any]], wanted: Collection[str]) -> Iterator[tuple[int, Row]]:
    """Respell the keys of numbered rows, and drop the empty rows."""
    for number, row in rows:
        if not isinstance(row, dict):
            raise InputError(f"row {number} is not an object with named fields")
        if not all(map(is_blank, row.values())):
            yield number, dict(zip(_keys(row, wanted, number), row.values(), strict=True))


def is_blank(cell: Any) -> bool:
    # NaN, the one value unequal to itself, is how pandas writes a missing cell.
    return cell is None or cell != cell or (isinstance(cell, str) and (not cell or cell.isspace()))


def _keys(names: Iterable[str], wanted: Collection[str], number: int) -> list[str]:
    keys = list(map(column_key, names))
    if len(set(keys)) < len(keys) and (twice := [key for key in wanted if keys.count(key) > 1]):
        raise InputError(f"row {number} has two columns named {min(twice)!r}; rename one")
    return keys


def _open(path: Path, encoding: str | None) -> TextIO:
    zipped = path.suffix.lower() == ".gz"
    if encoding or zipped or path.stat().st_size > STREAM_OVER:
        try:
            return (gzip.open if zipped else open)(path, "rt", encoding=encoding or "utf-8")
        except LookupError as error:
            raise InputError(f"{encoding!r} is not a text encoding") from error
    text, encoding = _decode(path.read_bytes().removeprefix(codecs.BOM_UTF8))
    if not encoding.lower().startswith("utf"):
        _log.warning("%s is not UTF-8: read as %s (--encoding names another)", path, encoding)
    return io.StringIO(text, newline=None)


def _decode(data: bytes) -> tuple[str, str]:
    """The text and its encoding. A statistical guess comes last, because it misreads short tables of mathematics."""
    for encoding in (json.detect_encoding(data), "windows-1252"):  # The first tells UTF-8, 16 and 32 apart in any text.
        with suppress(UnicodeError):
            return data.decode(encoding), encoding
    guess = charset_normalizer.detect(data)["encoding"] or "utf-8"
    return data.decode(guess), guess


def _lines(stream: TextIO) -> Iterator[str]:
    for number, line in enumerate(iter(partial(stream.readline, MAX_TEXT), ""), 1):
        if len(line) == MAX_TEXT:
            raise InputError(f"line {number} passes the limit of {MAX_TEXT:,} characters")
        if "\0" in line:
            raise InputError(
                f"line {number} holds a NUL, so this is not plain text; save it as UTF-8, or give --encoding"
            )
        yield line.removeprefix("\ufeff")  # Files that were joined end to end have one on later lines too.


def _parquet(path: Path) -> Iterator[tuple[int, Row]]:
    require("eval", "pyarrow")
    import pyarrow
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path, buffer_size=1 << 20, pre_buffer=False) as file:
            # Few rows at a time: one of LiveCodeBench's can be 100 MB.
            yield from enumerate((row for batch in file.iter_batches(8) for row in batch.to_pylist()), 1)
    except (pyarrow.ArrowException, OSError) as error:
        raise InputError(f"is not a readable Parquet file ({error})") from error


def _json(stream: TextIO, wanted: frozenset[str]) -> Iterator[tuple[int, Any]]:
    """JSON and JSON Lines are often saved under each other's suffix, so the content decides."""

    def unique(pairs: list[tuple[str, Any]]) -> Row:
        row = dict(pairs)
        if len(row) < len(pairs):
            _keys((name for name, _ in pairs), wanted, number)
        return row

    decoder = json.JSONDecoder(parse_int=Number, parse_float=Number, object_pairs_hook=unique)
    lines = ((number, line) for number, line in enumerate(_lines(stream), 1) if line.strip())
    first = True
    for number, line in lines:
        try:
            value = decoder.decode(line)
        except json.JSONDecodeError as error:
            if not first or line[error.pos :].strip():
                raise _not_json(number, error) from error
            yield from _document(decoder, "\n" * (number - 1) + line + stream.read(MAX_TEXT), wanted)
            return
        records = _records(value, wanted)
        yield from [(number, value)] if records is None else enumerate(records, 1)
        first = False


def _document(decoder: json.JSONDecoder, text: str, wanted: frozenset[str]) -> Iterator[tuple[int, Any]]:
    """JSON that spans lines: one value, or several in a row as `jq` writes them."""
    if len(text) >= MAX_TEXT:
        raise InputError(f"a JSON document may hold {MAX_TEXT:,} characters; save it as JSON Lines")
    rows: list[Any] = []
    position, content = 0, re.compile(r"\S")
    while start := content.search(text, position):
        try:
            value, position = decoder.raw_decode(text, start.start())
        except json.JSONDecodeError as error:
            raise _not_json(error.lineno, error) from error
        records = _records(value, wanted)
        rows += [value] if records is None else records
    return enumerate(rows, 1)


def _not_json(line: int, error: json.JSONDecodeError) -> InputError:
    near = error.doc[max(error.pos - 15, 0) : error.pos + 15].strip()
    hint = f"; {DOUBLE}" * ("escape" in error.msg)
    return InputError(f"line {line} is not valid JSON: {error.msg} (column {error.colno}, near {near!r}){hint}")


def _records(value: Any, wanted: frozenset[str]) -> list[Any] | None:
    """The rows in a list, or in a wrapper such as `{"data": [...]}`. None when `value` is itself a row."""
    if isinstance(value, list):
        return value
    if not isinstance(value, dict) or len(wanted.intersection(map(column_key, value))) > 1:
        return None
    lists = {
        name: item
        for name, item in value.items()
        if isinstance(item, list) and item and isinstance(item[0], dict)
        if not wanted or wanted.intersection(map(column_key, item[0]))
    }
    if len(lists) > 1:
        raise InputError(f"holds several lists of rows ({', '.join(lists)}); save the one you want by itself")
    return next(iter(lists.values()), None)


def _delimited(stream: TextIO, wanted: frozenset[str]) -> Iterator[tuple[int, Row]]:
    csv.field_size_limit(MAX_TEXT)
    lines = _lines(stream)
    head = list(islice(lines, HEADER_WITHIN))
    if not (found := _find_header(head, wanted)):
        return
    start, separator = found
    reader = csv.reader(chain(head[start:], lines), delimiter=separator, skipinitialspace=True, strict=True)
    number = start
    try:
        header = next(reader)
        number += 1
        while not header[-1].strip():
            header.pop()
        _keys(header, wanted, number)
        for number, cells in enumerate(reader, start + 2):
            if any(cell.strip() for cell in cells[len(header) :]):
                raise InputError(
                    f"row {number} has {len(cells)} cells under {len(header)} column names; "
                    f"put a cell that holds {separator!r} in double quotes"
                )
            # Tables that were joined end to end repeat the header, and one copied from a chat ends with a fence.
            if cells[: len(header)] != header and cells != ["```"]:
                yield number, dict(zip(header, chain(cells, [""] * len(header)), strict=False))
    except csv.Error as error:
        raise InputError(
            f"row {number + 1} has a stray double quote ({error}); quote the whole cell and double the quotes in it"
        ) from error


def _find_header(head: list[str], wanted: frozenset[str]) -> tuple[int, str] | None:
    """The line and separator that give the most wanted names; with none, the first line that has several cells."""
    candidates = []
    for index, line in enumerate(head):
        for separator in _SEPARATORS:
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            if names := {column_key(cell[:200]) for cell in cells if cell.strip()}:
                rank = (len(wanted & names), len(names) > 1, -index, len(names))
                candidates.append((rank, index, separator))
    return max(candidates, key=lambda candidate: candidate[0])[1:] if candidates else None
