"""What a judge or a person is shown of a result: the model's own words, with no sign of the method."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any

from rrs_program.answers.extract import after_thinking, extract_answer, extract_code
from rrs_program.errors import InputError
from rrs_program.evaluation.runs import Problem, Request, Result, Run, StepRecord, Unit
from rrs_program.evaluation.study.paths import branches, cycles, draft_of, path_of
from rrs_program.evaluation.study.standard import Standard
from rrs_program.transcript import BREAK, text_or_json

REASONING, CRITIQUE, CORRECTION = "reasoning", "critique", "correction"
NOTHING = "(none)"
NO_GOLD = "(none: the task has no reference answer, so go by the problem alone)"

_MARKS = re.compile(r"\[(?:CRITIQUE|REVISE|Critique|Revise)\](?::|\*\*)*|</?think>")
# Only the adaptive mode asks for this line.
_VERDICT = re.compile(r"[Vv](?:erdict|ERDICT)(?i:(?: \(correct or incorrect\))?[ :*]+(?:in)?correct\b[.*]*)")
# What is left of "Wait, let me see" when the method supplied the first word.
_STUMP = re.compile(r"\A[,.:;!]+\s+([a-z]{2})?")
_SPELLING = re.compile(r"[\s\"']")


@dataclass(frozen=True)
class Item:
    """One question about one text. Results that show the same text share it."""

    question: str
    texts: dict[str, str]

    @cached_property
    def digest(self) -> str:
        """Verdicts are filed under this, so that none can pass to another text."""
        parts = [[name, blake2b(text.encode()).hexdigest()] for name, text in sorted(self.texts.items())]
        return blake2b(json.dumps([self.question, parts]).encode(), digest_size=16).hexdigest()


def blinded(run: Run, results: Iterable[Result]) -> Iterator[tuple[Result, dict[str, Item]]]:
    """Each graded result with the questions that apply to it, holding one problem's transcripts at a time."""
    problems = {(problem.benchmark, problem.problem_id): problem for problem in run.problems()}
    standard, programs = Standard.of(run), run.info.programs
    units: defaultdict[Unit, list[Result]] = defaultdict(list)
    for result in results:
        if result.correct is not None:
            units[result.benchmark, result.problem_id, result.sample].append(result)
    for unit, group in units.items():
        if unit[:2] not in problems:
            raise InputError(f"{run.problems_path} lacks problem {unit[1]} of {unit[0]}, which has results")
        requests = run.requests(unit)
        for result in group:
            yield result, _items(problems[unit[:2]], result, requests, standard, result.arm in programs)


def questions(result: Result, standard: Standard) -> list[str]:
    """The questions that apply to a result as it is now graded."""
    if result.correct is None or not result.steps:
        return []
    wrong_draft = standard.wrong_draft(result)
    applies = {
        REASONING: True,
        CRITIQUE: wrong_draft and any(step.phase == "critique" and step.key for step in result.steps),
        CORRECTION: wrong_draft and standard.right(result),
    }
    return [question for question, holds in applies.items() if holds]


def _items(
    problem: Problem, result: Result, requests: dict[str, Request], standard: Standard, program: bool
) -> dict[str, Item]:
    if not (steps := [step for step in result.steps if step.key in requests]):
        return {}

    def agreement(last: StepRecord) -> int:
        request = requests[last.key]
        text = (request.cue if last.forced else "") + request.text[: last.characters] + request.stopped_on
        if problem.input_fields is None:
            return _task(problem).find(text) == result.answer
        return sum(_gives(after_thinking(text), name, value) for name, value in (result.outputs or {}).items())

    def prose(steps: list[StepRecord]) -> str:
        return _prose(steps, requests) or NOTHING

    parts = cycles(steps) if program or any(step.phase == "call" for step in steps) else [steps]
    draft, path = draft_of(parts[0]), [step for cycle in parts for step in path_of(cycle, agreement)]
    # The first critique, not the winning fork's: choosing by the outcome would flatter the rate.
    critique = next(filter(None, ([s for s in branch if s.phase == "critique"] for branch in branches(parts[0]))), [])

    shown = {"problem": problem.problem, "reference_answer": _reference(problem, standard)}
    first = {"draft": prose(draft), "draft_answer": result.initial_answer or NOTHING}
    answer = {"final_answer": result.answer or NOTHING}
    texts = {
        REASONING: lambda: {"reasoning": prose(path)} | answer,
        CRITIQUE: lambda: first | {"critique": prose(critique)},
        CORRECTION: lambda: first | {"later_work": prose([step for step in path if step not in draft])} | answer,
    }
    return {question: Item(question, shown | texts[question]()) for question in questions(result, standard)}


def _task(problem: Problem) -> Any:
    from rrs_program.tasks import task_for_kind  # It needs DSPy, which only a report with ratings then loads.

    return task_for_kind(problem.kind)


def _reference(problem: Problem, standard: Standard) -> str:
    if problem.input_fields is None:
        if problem.gold is None or not _task(problem).has_gold:
            return "(none: the answer is a program, which must pass tests that are not shown)"
        return " ".join(filter(None, (problem.gold, problem.unit)))
    if standard.outputs is not None:
        gold = {name: value for name, value in (problem.other_fields or {}).items() if name in standard.outputs}
        if [*map(text_or_json, gold.values())] != [problem.gold]:  # Then answers are written by name too.
            return text_or_json(gold) if gold else NO_GOLD
    return problem.gold or NO_GOLD


def _gives(reply: str, name: str, value: Any) -> bool:
    """Whether a reply ends with this output. It compares text, since a run does not store the signature's types."""
    tagged = re.findall(f"(?s)<{re.escape(name)}>((?:(?!</?{re.escape(name)}>).)*)", reply)
    found = tagged[-1:] or filter(None, (extract_answer(reply, prose=False), extract_code(reply)))
    return _SPELLING.sub("", text_or_json(value)).casefold() in (_SPELLING.sub("", text).casefold() for text in found)


def _prose(steps: list[StepRecord], requests: dict[str, Request]) -> str:
    pieces: list[str] = []
    mid_sentence = False
    for step in steps:
        request = requests[step.key]
        text = request.text[: step.characters]
        # A forced answer is shown as the answer. A critique's forced conclusion is prose, unless it is one word.
        if step.forced and (step.phase != "critique" or len(text.split()) < 2):
            continue
        if mid_sentence and not request.cue:
            pieces[-1] += text
        else:
            pieces.append(text)
        mid_sentence = step.finish_reason == "length"
    return "\n\n".join(filter(None, map(_unmarked, pieces)))


@lru_cache(maxsize=64)  # Most methods share the draft, which is most of the text.
def _unmarked(text: str) -> str:
    text = _VERDICT.sub("", _MARKS.sub("\n", text.replace(BREAK, ""))).strip()
    return re.sub(r"\n\n\n+", "\n\n", _STUMP.sub(lambda match: (match[1] or "").capitalize(), text))
