"""Whether what a program printed is an answer, and what it is exactly."""

import re
from collections import Counter
from decimal import Decimal

from rrs_program.tasks import Task, Values
from rrs_program.tasks.formats import Boxed, Tagged
from rrs_program.tasks.formats.base import INVALID
from rrs_program.tasks.outputs import Choice, Output, Text, Verbatim
from rrs_program.transcript import as_text
from rrs_program.writing.candidate import Candidate

_NUMBER = re.compile(r"-?\d{1,200}(\.\d+)?")
_LONG_FLOAT = re.compile(r"(?<![\w.])\d{1,17}\.\d{1,30}(?![\w.])")
_FLOAT_DIGITS = range(15, 18)
_WORD = re.compile(r"[^\W_]+")
_SENTENCE = re.compile(r"[^\W\d_]{2} [^\W\d_]{2,}[.!?](?:\s|$)")
_FROM_INPUTS = 0.8
"""The share of its words that an answer must have from the inputs to be data. A small model miscopies a few."""


def without_noise(output: str) -> str:
    """With 1.15 for the 1.1499999999999773 that binary arithmetic made of it."""
    return _LONG_FLOAT.sub(lambda match: _rounded(match[0]), output)


def read_printed(output: str, draft: Candidate) -> Values | None:
    """The output as the answer, if it is of the answer's kind. Passing a verifier does not show that."""
    wanted = lone_output(draft.call.task)
    if wanted is None:
        return None
    if isinstance(wanted, Text):
        if not resembles(output, draft):
            return None
        if isinstance(draft.call.task.format, Boxed) and _NUMBER.fullmatch(output):
            output = output.removesuffix(".0")
        output = Verbatim(output)
    elif not isinstance(wanted, Choice) and not (_NUMBER.fullmatch(output) or output.startswith(("[", "{", "("))):
        return None
    try:
        return {wanted.name: wanted.read(output)}
    except INVALID:
        return None


def resembles(output: str, draft: Candidate) -> bool:
    """Whether it is a number where the draft has one, or data that is mostly the draft's own in another order."""
    answer = _attempt(draft)
    if _NUMBER.fullmatch(output):
        is_maths = isinstance(draft.call.task.format, Boxed)
        if not answer:
            return is_maths
        # If the draft answers "(B)", a printed 3 is no answer, but a count or an index.
        return bool(re.search(r"\d", answer)) and (is_maths or _NUMBER.fullmatch(answer) is not None)
    if not _is_data(answer, draft.call.problem) or not _is_data(output, draft.call.problem):
        return False
    ours, theirs = Counter(_words(output)), Counter(_words(answer))
    known = {*theirs, *_words(draft.call.problem)}
    has_no_new_words = all(word in known or word.isdigit() for word in ours)
    return has_no_new_words and 2 * (ours & theirs).total() > theirs.total()


def asks_for_prose(draft: Candidate) -> bool:
    """Whether the draft has written words of its own, as in an e-mail or a summary, which no program works out."""
    is_text = isinstance(lone_output(draft.call.task), Text) and isinstance(draft.call.task.format, Tagged)
    return is_text and not _is_data(_attempt(draft), draft.call.problem)


def lone_output(task: Task) -> Output | None:
    places = task.format.places
    return places[0].output if len(places) == 1 else None


def _attempt(draft: Candidate) -> str:
    """Its answer, or as much of one as it wrote."""
    if draft.answered:
        return as_text(draft.answer) or ""
    return draft.call.task.format.unfinished(draft.solution) or ""


def _is_data(text: str, problem: str) -> bool:
    """Numbers and signs, or words of the problem's own that make no sentence."""
    if not text.strip() or _SENTENCE.search(text):
        return False
    words = [word for word in _words(text) if not word.isdigit()]
    known = set(_words(problem))
    return sum(word in known for word in words) >= _FROM_INPUTS * len(words)


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _rounded(text: str) -> str:
    """Noise shows as a run of zeros or nines late in a float's digits. Any other number stays as it is."""
    if len(text.replace(".", "").lstrip("0")) not in _FLOAT_DIGITS:
        return text
    for digits in range(14, 8, -1):
        short = Decimal(f"{float(text):.{digits}g}").normalize()
        if len(short.as_tuple().digits) <= digits - 4:
            return f"{short:f}"
    return text
