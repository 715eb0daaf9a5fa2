"""Read a run folder. Transcripts stay on disk until one is asked for."""

import json
import zlib
from base64 import b64decode
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

from pydantic import BaseModel

from rrs_program.engines.base import Completion
from rrs_program.errors import InputError
from rrs_program.evaluation.runs.jsonl import read_at, read_lines
from rrs_program.evaluation.runs.records import Problem, Request, Result, RunInfo
from rrs_program.migrations.defaults import Defaults, defaults_of
from rrs_program.migrations.runs import upgrade_run
from rrs_program.transcript import Step

Unit = tuple[str, str, int]
"""A benchmark, a problem's id and a sample: what shares one draft."""


class _RequestHead(BaseModel):
    benchmark: str
    problem_id: str
    sample: int
    completion_tokens: int
    cost: float | None = None


class Run:
    """A run folder, which may still be growing."""

    def __init__(self, folder: str | Path):
        self.folder = Path(folder)
        self.info_path = self.folder / "run.json"
        self.problems_path = self.folder / "problems.jsonl"
        self.results_path = self.folder / "results.jsonl"
        self.transcripts_path = self.folder / "transcripts.jsonl"
        self.info, self.defaults = self._read_info()

    def _read_info(self) -> tuple[RunInfo, Defaults]:
        if not self.info_path.is_file():
            raise InputError(f"{self.folder} is not a run folder: it has no run.json")
        try:
            stored = json.loads(self.info_path.read_bytes())
            defaults = defaults_of({"format_version": stored["format_version"]}, self.folder)
            upgrade_run(stored)
            return RunInfo.model_validate(stored), defaults
        except InputError:
            raise
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise InputError(f"{self.info_path} is damaged: {error}") from None

    def results(self) -> Iterator[Result]:
        return (result for _, result in read_lines(self.results_path, Result))

    def problems(self) -> Iterator[Problem]:
        return (problem for _, problem in read_lines(self.problems_path, Problem))

    def steps(self, result: Result) -> list[Step]:
        """A result's transcript. A step that was aborted has no text."""
        requests = self.requests((result.benchmark, result.problem_id, result.sample))
        return [
            Step(
                cue=requests[step.key].cue if step.key in requests else "",
                text=requests[step.key].text[: step.characters] if step.key in requests else "",
                **step.model_dump(include=set(Step.__dataclass_fields__)),
            )
            for step in result.steps
        ]

    def requests(self, unit: Unit) -> dict[str, Request]:
        offsets = self._index[0].get(unit)
        return {request.key: request for request in read_at(self.transcripts_path, offsets, Request)} if offsets else {}

    def completions(self, unit: Unit) -> dict[str, Completion]:
        """What a `Replay` needs, so as not to ask again."""
        return {
            key: Completion(
                ids=zlib.decompress(b64decode(request.ids)) if request.ids else b"",
                **request.model_dump(include=set(Completion.__dataclass_fields__) - {"ids"}),
            )
            for key, request in self.requests(unit).items()
        }

    @property
    def generated_tokens(self) -> int:
        """The tokens of the stored requests, each counted once: what the run really spent on RRS's phases."""
        return self._index[1]

    @property
    def costs(self) -> list[float | None]:
        """Of the same requests, in US dollars."""
        return self._index[2]

    @cached_property
    def _index(self) -> tuple[dict[Unit, list[int]], int, list[float | None]]:
        offsets: defaultdict[Unit, list[int]] = defaultdict(list)
        tokens, costs = 0, []
        for offset, head in read_lines(self.transcripts_path, _RequestHead):
            offsets[head.benchmark, head.problem_id, head.sample].append(offset)
            tokens += head.completion_tokens
            costs.append(head.cost)
        return offsets, tokens, costs
