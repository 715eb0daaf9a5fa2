"""A file of requests. They stay on disk until those of one sample are asked for."""

import zlib
from base64 import b64decode
from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from rrs_program.engines.base import Completion
from rrs_program.evaluation.runs.jsonl import read_at, read_lines
from rrs_program.evaluation.runs.records import Request

Unit = tuple[str, str, int]
"""A benchmark, a problem's id and a sample: what shares one draft."""


class _Head(BaseModel):
    benchmark: str
    problem_id: str
    sample: int
    completion_tokens: int
    cost: float | None = None


@dataclass
class Index:
    offsets: defaultdict[Unit, list[int]] = field(default_factory=lambda: defaultdict(list))
    tokens: int = 0
    """Generated, with each request counted once."""
    costs: list[float | None] = field(default_factory=list)
    """In US dollars."""

    def add(self, offset: int, request: Request | _Head) -> None:
        self.offsets[request.benchmark, request.problem_id, request.sample].append(offset)
        self.tokens += request.completion_tokens
        self.costs.append(request.cost)


class Requests:
    def __init__(self, path: Path):
        self.path = path

    @cached_property
    def index(self) -> Index:
        index = Index()
        for offset, head in read_lines(self.path, _Head):
            index.add(offset, head)
        return index

    def of(self, unit: Unit) -> dict[str, Request]:
        """By key. Of two with one key, the later counts."""
        offsets = self.index.offsets.get(unit)
        return {request.key: request for request in read_at(self.path, offsets, Request)} if offsets else {}

    def completions(self, unit: Unit) -> dict[str, Completion]:
        """What a `Replay` needs, so as not to ask again."""
        return {
            key: Completion(
                ids=zlib.decompress(b64decode(request.ids)) if request.ids else b"",
                **request.model_dump(include=set(Completion.__dataclass_fields__) - {"ids"}),
            )
            for key, request in self.of(unit).items()
        }
