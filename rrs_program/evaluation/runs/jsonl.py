"""JSON Lines files that survive `kill -9` and a full disk: only whole lines count."""

import os
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout
from pydantic import BaseModel, ValidationError

from rrs_program.errors import InputError

M = TypeVar("M", bound=BaseModel)


def read_lines(path: Path, model: type[M]) -> Iterator[tuple[int, M]]:
    """Each record with its offset. A last line without its newline was torn, or is still being written."""
    if not path.exists():
        return
    offset = 0
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            if line.endswith(b"\n") and line.strip():
                try:
                    yield offset, model.model_validate_json(line)
                except ValidationError as error:
                    first = error.errors()[0]
                    cause = " ".join([*map(str, first["loc"]), first["msg"]])
                    raise InputError(f"{path}, line {number}, is damaged ({cause}): mend or delete it") from None
            offset += len(line)


def read_at(path: Path, offsets: Iterable[int], model: type[M]) -> Iterator[M]:
    with path.open("rb") as file:
        for offset in offsets:
            file.seek(offset)
            yield model.model_validate_json(file.readline())


def replace_file(path: Path, lines: Iterable[str]) -> None:
    """Write a file whole, or not at all."""
    draft = path.with_name(path.name + ".tmp")
    try:
        with draft.open("w", encoding="utf-8", newline="\n") as file:
            file.writelines(line + "\n" for line in lines)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def locked(path: Path, name: str = ".lock") -> AbstractContextManager[object]:
    """Keep a second writer away from a folder. The lock goes with its process, so `kill -9` leaves none behind."""
    try:
        return FileLock(path / name).acquire(blocking=False)
    except Timeout:
        raise InputError(f"another process is writing to {path}: let it finish") from None


class Appender:
    """Adds lines to a file, after cutting off a torn one."""

    def __init__(self, path: Path):
        self.path = path
        self._file = path.open("a+b", buffering=0)
        self.size = self._file.seek(0, os.SEEK_END)
        while self.size:
            start = self._file.seek(max(0, self.size - 65536))
            newline = self._file.read(self.size - start).rfind(b"\n")
            self.size = start + newline + 1
            if newline >= 0:
                break
        self._file.truncate(self.size)

    def add(self, record: BaseModel) -> int:
        """Returns the line's offset."""
        line = memoryview(record.model_dump_json().encode() + b"\n")
        written = 0
        try:
            while written < len(line):
                written += self._file.write(line[written:])
        except OSError as error:
            self._file.truncate(self.size)
            raise OSError(error.errno, error.strerror, str(self.path)) from None
        self.size += written
        return self.size - written

    def close(self) -> None:
        self._file.close()
