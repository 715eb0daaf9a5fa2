"""Tests as LiveCodeBench packs them, and private ones that wait on disk."""

import base64
import hashlib
import json
import os
import pickletools
import tempfile
import zlib
from decimal import Decimal
from pathlib import Path
from typing import Any

from rrs_program.answers.programs.testing import Test
from rrs_program.errors import InputError

MAX_UNPACKED = 1 << 30  # Bytes of one problem's private tests.
_FRAMING = {"PROTO", "FRAME", "MEMOIZE", "PUT", "BINPUT", "LONG_BINPUT", "STOP"}
_STRINGS = {"UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "BINUNICODE8"}


def private_tests(name: str, function: str | None) -> list[Test]:
    try:
        text = (_cache() / name).read_text(encoding="utf-8")
    except FileNotFoundError as error:
        raise InputError(f"they are no longer in {_cache()}; load the problems again") from error
    return parse_tests(text, function)


def parse_tests(cell: Any, function: str | None) -> list[Test]:
    """Tests from a list, the JSON of one, or that JSON packed."""
    if isinstance(cell, str):
        cell = parse_json(cell if cell.lstrip().startswith(("[", "{")) else unpack(cell), "the list of tests")
    if not isinstance(cell, list):
        raise InputError("the tests are not a list")
    tests = []
    for number, item in enumerate(cell, 1):
        if not isinstance(item, dict) or not all(isinstance(item.get(key), str) for key in ("input", "output")):
            raise InputError(f"test {number} needs 'input' and 'output' as text")
        if item.get("testtype") == "functional" and not function:
            raise InputError(f"test {number} is a call, but 'metadata' has no 'func_name'")
        if function:
            for text in (*filter(str.strip, item["input"].split("\n")), item["output"]):
                parse_json(text, f"an argument or the result of test {number}")
        tests.append(Test(item["input"], item["output"], function))
    return tests


def unpack(packed: str) -> str:
    """The string in base64 of zlib of a pickle. The pickle is only parsed, never loaded, so it can run nothing."""
    try:
        inflater = zlib.decompressobj()
        pickled = inflater.decompress(base64.b64decode(packed), MAX_UNPACKED)
        if not inflater.eof:
            raise ValueError(f"cut short, or over {MAX_UNPACKED >> 20:,} MiB unpacked")
        text = None
        for opcode, argument, _ in pickletools.genops(pickled):
            if opcode.name in _STRINGS and text is None:
                text = argument
            elif opcode.name not in _FRAMING:
                raise ValueError(f"the pickle holds more than a string: {opcode.name}")
        if not isinstance(text, str):
            raise ValueError("the pickle holds no string")
    except (ValueError, zlib.error) as error:
        raise InputError(f"the packed tests are refused ({error})") from error
    return text


def parse_json(text: str, what: str) -> Any:
    try:
        return json.loads(text, parse_int=Decimal)  # int refuses more than 4,300 digits.
    except (ValueError, RecursionError) as error:
        raise InputError(f"{what} is not valid JSON ({error})") from error


def _cache() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "rrs", "private-tests")


def store(cell: Any) -> str:
    """Keep the tests, still packed, under their hash: the same for any source, and proof against its later change."""
    data = (cell if isinstance(cell, str) else json.dumps(cell, default=str)).encode(errors="backslashreplace")
    path = _cache() / hashlib.sha256(data).hexdigest()
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as file:
            file.write(data)
        Path(file.name).replace(path)
    return path.name
