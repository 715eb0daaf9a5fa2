"""What a judge or a person is shown of a result: the model's own words, with no sign of the method."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any

from rrs_program.errors import InputError
from rrs_program.evaluation.runs import Problem, Request, Result, Run, StepRecord, Unit
from rrs_program.transcript import BREAK

REASONING, CRITIQUE, CORRECTION = "reasoning", "critique", "correction"
NOTHING = "(none)"

_MARKS = re.compile(r"\[(?:CRITIQUE|REVISE|Critique|Revise)\](?::|\*\*)*|</?think>")
# Only the adaptive mode asks for this line.
_VERDICT = re.compile(r"[Vv](?:erdict|ERDICT)(?i:(?: \(correct or incorrect\))?[ :*]+(?:in)?correct\b[.*]*)")
# What is left of "Wait, let me see" when the method supplied the first word.
_STUMP = re.compile(r"\A[,.:;!]+\s+([a-z]{2})?")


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
    units: defaultdict[Unit, list[Result]] = defaultdict(list)
    for result in results:
        if result.correct is not None:
            units[result.benchmark, result.problem_id, result.sample].append(result)
    for unit, group in units.items():
        if unit[:2] not in problems:
            raise InputError(f"{run.problems_path} lacks problem {unit[1]} of {unit[0]}, which has results")
        requests = run.requests(unit)
        for result in group:
            yield result, _items(problems[unit[:2]], result, requests)


def questions(result: Result) -> list[str]:
    """The questions that apply to a result as it is now graded."""
    if result.correct is None or not result.steps:
        return []
    wrong_draft = result.initial_correct is False
    applies = {
        REASONING: True,
        CRITIQUE: wrong_draft and any(step.phase == "critique" and step.key for step in result.steps),
        CORRECTION: wrong_draft and result.correct,
    }
    return [question for question, holds in applies.items() if holds]


def _items(problem: Problem, result: Result, requests: dict[str, Request]) -> dict[str, Item]:
    branches: defaultdict[tuple[int, int], list[StepRecord]] = defaultdict(list)
    for step in result.steps:
        if step.key in requests:
            branches[step.round, step.fork].append(step)
    if not branches:
        return {}
    ordered = [branches[place] for place in sorted(branches)]
    draft = [step for step in ordered[0] if step.phase == "initial"]
    path = _path(ordered, draft, problem, result, requests)
    # The first critique, not the winning fork's: choosing by the outcome would flatter the rate.
    critique = next(filter(None, ([s for s in branch if s.phase == "critique"] for branch in ordered)), [])

    def prose(steps: list[StepRecord]) -> str:
        return _prose(steps, requests) or NOTHING

    shown = {"problem": problem.problem, "reference_answer": _reference(problem)}
    first = {"draft": prose(draft), "draft_answer": result.initial_answer or NOTHING}
    answer = {"final_answer": result.answer or NOTHING}
    texts = {
        REASONING: lambda: {"reasoning": prose(path)} | answer,
        CRITIQUE: lambda: first | {"critique": prose(critique)},
        CORRECTION: lambda: first | {"later_work": prose([step for step in path if step not in draft])} | answer,
    }
    return {question: Item(question, shown | texts[question]()) for question in questions(result)}


def _task(problem: Problem) -> Any:
    from rrs_program.tasks import task_for_kind  # It needs DSPy, which only a report with ratings then loads.

    return task_for_kind(problem.kind)


def _reference(problem: Problem) -> str:
    if problem.gold is None or not _task(problem).has_gold:
        return "(none: the answer is a program, which must pass tests that are not shown)"
    return " ".join(filter(None, (problem.gold, problem.unit)))


def _path(
    branches: list[list[StepRecord]],
    draft: list[StepRecord],
    problem: Problem,
    result: Result,
    requests: dict[str, Request],
) -> list[StepRecord]:
    """The one line of work that ends in the final answer. Showing every fork would show the method."""

    def gives_answer(branch: list[StepRecord]) -> bool:
        last, request = branch[-1], requests[branch[-1].key]
        text = (request.cue if last.forced else "") + request.text[: last.characters] + request.stopped_on
        return _task(problem).find(text) == result.answer

    if len(branches) == 1:
        return branches[0]
    latest_first = sorted(branches, key=lambda branch: -branch[0].round)
    path = next(filter(gives_answer, latest_first), latest_first[0])
    while path[0].phase != "initial":
        # A request records how many tokens its parent had left in the cache, which tells the parent from other forks.
        earlier = [branch for branch in latest_first if branch[0].round < path[0].round]
        reused = {step.reusable_tokens for step in path if step.round == path[0].round}  # By whichever model.
        parents = (b for b in earlier if b[-1].prompt_tokens + b[-1].completion_tokens - 1 in reused)
        if not (parent := next(parents, draft)):
            break
        path = parent + path
    return path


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
