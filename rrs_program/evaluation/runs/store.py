"""Read a run folder. Transcripts stay on disk until one is asked for."""

import json
from collections.abc import Iterator
from pathlib import Path

from rrs_program.engines.base import Completion
from rrs_program.errors import InputError
from rrs_program.evaluation.runs.jsonl import read_lines, replace_file
from rrs_program.evaluation.runs.records import Problem, Request, Result, RunInfo
from rrs_program.evaluation.runs.requests import Requests, Unit
from rrs_program.migrations.defaults import Defaults, defaults_of
from rrs_program.migrations.runs import upgrade_run
from rrs_program.transcript import Step


class Run:
    """A run folder, which may still be growing."""

    def __init__(self, folder: str | Path):
        self.folder = Path(folder)
        self.info_path = self.folder / "run.json"
        self.problems_path = self.folder / "problems.jsonl"
        self.results_path = self.folder / "results.jsonl"
        self.transcripts = Requests(self.folder / "transcripts.jsonl")
        self.metric_requests = Requests(self.folder / "metric.jsonl")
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
        requests = self.requests(result.key[:3])
        return [
            Step(
                cue=requests[step.key].cue if step.key in requests else "",
                text=requests[step.key].text[: step.characters] if step.key in requests else "",
                **step.model_dump(include=set(Step.__dataclass_fields__)),
            )
            for step in result.steps
        ]

    def requests(self, unit: Unit) -> dict[str, Request]:
        return self.transcripts.of(unit)

    def completions(self, unit: Unit) -> dict[str, Completion]:
        return self.transcripts.completions(unit)

    @property
    def generated_tokens(self) -> int:
        """What the methods' requests have generated, each counted once."""
        return self.transcripts.index.tokens

    @property
    def costs(self) -> list[float | None]:
        """Of every stored request, the metric's too, in US dollars."""
        return self.transcripts.index.costs + self.metric_requests.index.costs

    def save_info(self) -> None:
        replace_file(self.info_path, [self.info.model_dump_json(indent=2)])
