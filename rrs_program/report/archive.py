"""The transcript browser's data: a small index, and a compressed payload for each sample, opened on demand."""

import zlib
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from rrs_program.evaluation.analysis.rows import CUT_OFF
from rrs_program.evaluation.runs import Problem, Result, Run, Unit, read_at, read_lines
from rrs_program.report.cards import Passages, cards
from rrs_program.report.contents import Section

_ANSWER_PREVIEW = 60
_DETAILS = {"answer", "correct", "grade", "initial_answer", "initial_correct", "stopped", "notes", "error"}
_NOTABLE = {"fixed", "broke", "error"}


@dataclass
class _Sample:
    run: int
    unit: Unit
    results: dict[str, tuple[int, list[Any]]] = field(default_factory=dict)
    """By arm: where its line is in the results, and its line of the index."""


def _compress(data: Any) -> str:
    """Base64 holds no `<`, so nothing in it can end the element that it sits in."""
    return b64encode(zlib.compress(orjson.dumps(data))).decode()


def outcomes(result: Result) -> list[str]:
    if result.status != "ok" or result.correct is None:
        return ["error"]
    flags = {
        "right": result.correct,
        "wrong": not result.correct,
        "fixed": result.correct and result.initial_correct is False,
        "broke": not result.correct and result.initial_correct,
        "cut off": result.draft_cut_off or result.finish_reason in CUT_OFF,
        "forced": any(step.forced for step in result.steps),
    }
    return [name for name, holds in flags.items() if holds]


class Archive:
    def __init__(self, sections: list[Section]):
        self.sections = sections
        self.samples: list[_Sample] = []
        self._problems: list[dict[tuple[str, str], int]] = []
        for run_number, section in enumerate(sections):
            self._add(run_number, section.run)

    def _add(self, run_number: int, run: Run) -> None:
        problems = {(p.benchmark, p.problem_id): offset for offset, p in read_lines(run.problems_path, Problem)}
        samples: dict[Unit, _Sample] = {}
        for offset, result in read_lines(run.results_path, Result):
            unit = result.benchmark, result.problem_id, result.sample
            line = [result.arm, outcomes(result), result.tokens, (result.answer or "")[:_ANSWER_PREVIEW]]
            samples.setdefault(unit, _Sample(run_number, unit)).results[result.arm] = offset, line
        self._problems.append(problems)
        # Results are stored as they finish; readers expect the order of the data and of the table.
        arms = {arm.name: rank for rank, arm in enumerate(run.info.arms)}
        for unit in sorted(samples, key=lambda unit: (problems.get(unit[:2], -1), unit)):
            sample = samples[unit]
            sample.results = dict(sorted(sample.results.items(), key=lambda item: arms.get(item[0], len(arms))))
            self.samples.append(sample)

    def index(self) -> str:
        samples = [[s.run, *s.unit, [line for _, line in s.results.values()]] for s in self.samples]
        return _compress({"runs": [section.name for section in self.sections], "samples": samples})

    def payloads(self, max_bytes: float) -> Iterator[tuple[int, str]]:
        """Each sample's number and payload, while they fit in `max_bytes`. Those with a flip or an error go first."""

        def rank(number: int) -> tuple[bool, int]:
            sample = self.samples[number]
            notable = any(_NOTABLE.intersection(line[1]) for _, line in sample.results.values())
            # Scattered, so that what fits is not all from the first run's first benchmark.
            return not notable, zlib.crc32(repr(sample.unit).encode())

        size = 0
        for number in sorted(range(len(self.samples)), key=rank):
            payload = _compress(self._payload(self.samples[number]))
            size += len(payload)
            if size > max_bytes:
                return
            yield number, payload

    def _payload(self, sample: _Sample) -> dict[str, Any]:
        run, passages = self.sections[sample.run].run, Passages()
        results = [
            result.model_dump(include=_DETAILS) | {"cards": cards(run.steps(result), passages)}
            for result in read_at(run.results_path, [offset for offset, _ in sample.results.values()], Result)
        ]
        about = None
        if (offset := self._problems[sample.run].get(sample.unit[:2])) is not None:
            [problem] = read_at(run.problems_path, [offset], Problem)
            about = {"text": passages.add(problem.problem, coloured=True), "gold": problem.gold, "kind": problem.kind}
        return {"problem": about, "results": results, "passages": passages.to_list()}
