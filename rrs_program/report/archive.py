"""The transcript browser's data: a small index, and a compressed payload for each sample, opened on demand."""

import zlib
from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import orjson

from rrs_program.evaluation.analysis import fields
from rrs_program.evaluation.analysis.outcomes import NOTABLE, choices, outcomes, scores
from rrs_program.evaluation.analysis.story import moves_in, notes_of
from rrs_program.evaluation.analysis.texts import dollars
from rrs_program.evaluation.runs import Problem, Result, Unit, read_at, read_lines
from rrs_program.reflection import HELD
from rrs_program.report import stories
from rrs_program.report.cards import Passages, cards
from rrs_program.report.contents import Section
from rrs_program.transcript import split_thought
from rrs_program.writing.moves import Move, Titles

_ANSWER_PREVIEW = 60
_SEARCHED_PROBLEM, _SEARCHED_TEXT = 10_000, 2000
_DETAILS = {"answer", "correct", "grade", "initial_answer", "initial_correct", "stopped", "confidence", "error"}


@dataclass
class _Sample:
    run: int
    unit: Unit
    results: dict[str, tuple[int, list[Any]]] = field(default_factory=dict)
    """By arm: where its line is in the results, and its line of the index."""
    texts: list[list[int]] = field(default_factory=list)
    """For each result, the numbers of the texts that a search looks through, once they are in the page anyway."""


def _compress(data: Any) -> str:
    """Base64 holds no `<`, so nothing in it can end the element that it sits in."""
    return b64encode(zlib.compress(orjson.dumps(data))).decode()


def _preview(result: Result) -> str:
    """What the search looks through: the start of the answer, or of each output."""
    texts = [text for _, text in fields.named(result.outputs)] or [result.answer or ""]
    return "\n".join(text[:_ANSWER_PREVIEW] for text in texts)


class Archive:
    def __init__(self, sections: list[Section]):
        self.sections = sections
        self.samples: list[_Sample] = []
        self._texts: dict[str, int] = {}
        self._problems: list[dict[tuple[str, str], int]] = []
        for run_number, section in enumerate(sections):
            self._add(run_number, section)

    def _add(self, run_number: int, section: Section) -> None:
        run, summary = section.run, section.summary
        problems = {(p.benchmark, p.problem_id): offset for offset, p in read_lines(run.problems_path, Problem)}
        samples: dict[Unit, _Sample] = {}
        for offset, result in read_lines(run.results_path, Result):
            unit = result.benchmark, result.problem_id, result.sample
            line = [result.arm, outcomes(result, summary), result.tokens, _preview(result), scores(result, summary)[0]]
            samples.setdefault(unit, _Sample(run_number, unit)).results[result.arm] = offset, line
        self._problems.append(problems)
        # Results are stored as they finish; readers expect the order of the data and of the table.
        arms = {arm.name: rank for rank, arm in enumerate(run.info.arms)}
        for unit in sorted(samples, key=lambda unit: (problems.get(unit[:2], -1), unit)):
            sample = samples[unit]
            sample.results = dict(sorted(sample.results.items(), key=lambda item: arms.get(item[0], len(arms))))
            self.samples.append(sample)

    def index(self) -> str:
        """Call it after `payloads`."""
        samples = [[s.run, *s.unit, [line for _, line in s.results.values()], s.texts] for s in self.samples]
        runs, words = [s.name for s in self.sections], choices(s.summary for s in self.sections)
        return _compress({"runs": runs, "outcomes": words, "samples": samples, "texts": list(self._texts)})

    def payloads(self, max_bytes: float) -> Iterator[tuple[int, str]]:
        """Each sample's number and payload, while they fit in `max_bytes`. Those with a flip or an error go first."""

        def rank(number: int) -> tuple[bool, int]:
            sample = self.samples[number]
            notable = any(NOTABLE.intersection(line[1]) for _, line in sample.results.values())
            # Scattered, so that what fits is not all from the first run's first benchmark.
            return not notable, zlib.crc32(repr(sample.unit).encode())

        size = 0
        for number in sorted(range(len(self.samples)), key=rank):
            data, searched = self._payload(self.samples[number])
            payload = _compress(data)
            size += len(payload)
            if size > max_bytes:
                return
            self.samples[number].texts = [[self._number(text) for text in texts if text] for texts in searched]
            yield number, payload

    def _number(self, text: str) -> int:
        return self._texts.setdefault(text, len(self._texts))

    def _payload(self, sample: _Sample) -> tuple[dict[str, Any], list[list[str]]]:
        """And for each result, the texts to search."""
        section, passages = self.sections[sample.run], Passages()
        run = section.run
        results = list(read_at(run.results_path, [offset for offset, _ in sample.results.values()], Result))
        moves = [moves_in(run, result) for result in results]
        details = [_details(section, result, own, passages) for result, own in zip(results, moves, strict=True)]
        searched = [_searched(result, own) for result, own in zip(results, moves, strict=True)]
        about = None
        if (offset := self._problems[sample.run].get(sample.unit[:2])) is not None:
            [problem] = read_at(run.problems_path, [offset], Problem)
            outputs = {name for result in results for name in result.outputs or ()}
            about = _about(section, problem, outputs, passages)
            gold = fields.gold_text(problem, outputs) or ""
            searched = [[problem.problem[:_SEARCHED_PROBLEM], gold[:_SEARCHED_TEXT], *texts] for texts in searched]
            for shown in details if problem.kind == "code" else ():
                programs = filter(None, (shown["answer"], shown["initial_answer"]))
                shown["programs"] = [[code, passages.add(f"````python\n{code}\n````", True)] for code in programs]
        return {"problem": about, "results": details, "passages": passages.to_list()}, searched


def _searched(result: Result, moves: list[Move]) -> list[str]:
    """Its answer, and what critiques, rules and the metric said of it."""
    critiques = [split_thought(move.text) for move in moves if move.steps[0].phase == "critique"]
    texts = [result.answer or "", result.feedback, *(check.feedback for check in result.checks.values())]
    texts += [reply.strip() or thought for thought, reply, _ in critiques]
    return [text[:_SEARCHED_TEXT] for text in texts]


def _details(section: Section, result: Result, moves: list[Move], passages: Passages) -> dict[str, Any]:
    score, initial_score = scores(result, section.summary)
    titles = Titles(move.steps[0] for move in moves)
    return result.model_dump(include=_DETAILS) | {
        "outputs": fields.named(result.outputs),
        "initial_outputs": fields.named(result.initial_outputs),
        "score": score,
        "initial_score": initial_score,
        "feedback": result.feedback,
        "checks": [
            [name, HELD[check.draft], HELD[check.final], check.feedback] for name, check in result.checks.items()
        ],
        "stories": [stories.shown(story, titles) for story in result.stories],
        "notes": notes_of(result, titles),
        "cost": dollars(result.cost) if section.summary.priced else None,
        "cards": cards(moves, passages),
    }


def _about(section: Section, problem: Problem, outputs: set[str], passages: Passages) -> dict[str, Any]:
    # Mathematics and code have fields too once a user's metric grades them, but they read as they always do.
    usual = list(problem.input_fields or ()) == ["problem"] and not section.summary.settings.get("signature")
    if problem.input_fields is None or usual:
        kind = "math" if usual else problem.kind
        return {"text": passages.add(problem.problem, coloured=True), "gold": problem.gold, "kind": kind}
    return {"fields": fields.of_problem(problem, outputs)}
