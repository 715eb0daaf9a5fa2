"""Whether what a program printed is an answer, and what it is exactly."""

import math
import re
from collections import Counter
from decimal import Decimal

from rrs_program.tasks import Values
from rrs_program.tasks.formats import Tagged
from rrs_program.tasks.formats.base import INVALID
from rrs_program.tasks.outputs import Choice, Text
from rrs_program.transcript import as_text
from rrs_program.writing.candidate import Candidate

_NUMBER = re.compile(r"-?\d{1,200}(\.\d+)?")
_LONG_FLOAT = re.compile(r"(?<![\w.])\d{1,17}\.\d{1,30}(?![\d.])")
_FLOAT_DIGITS = range(13, 18)
_NOISE = re.compile(r"(?:0{6,}|9{6,})\d{0,7}$")
_ERROR = re.compile(r"(?i)error|traceback")
_WORD = re.compile(r"[^\W_]+")
_SENTENCE = re.compile(r"[^\W\d_]{2} [^\W\d_]{2,}[.!?](?:\s|$)")
_MARKS_OF_KIND = (_SENTENCE, r"[^\W\d_]", ":", _ERROR)
_FROM_INPUTS = 0.8
"""The share of its words that an answer must have from the inputs to be data. A small model miscopies a few."""


def without_noise(output: str) -> str:
    """With 1.15 for the 1.1499999999999773 that binary arithmetic made of it."""
    return _LONG_FLOAT.sub(lambda match: _rounded(match[0]), output)


def is_number(output: str) -> bool:
    return _NUMBER.fullmatch(output) is not None


def read_printed(output: str, draft: Candidate) -> Values | None:
    """The output as the answer, if it is of the answer's kind. Passing a verifier does not show that."""
    wanted = draft.call.task.lone_output
    form = draft.call.task.format
    if _ERROR.search(output) and not _ERROR.search(draft.call.problem):
        return None
    if draft.answered and not _is_text(draft) and _confirms(output, draft):
        return draft.values
    if isinstance(wanted, Text) and not wanted.is_code and _resembles(output, draft):
        if _is_text(draft) or not _NUMBER.fullmatch(output):
            return form.read(form.write({wanted.name: output}))
        return form.read(form.write({wanted.name: output.removesuffix(".0")}))
    is_plain = _NUMBER.fullmatch(output) or output.startswith(("[", "{", "("))
    if wanted is None or isinstance(wanted, Text) or not (is_plain or isinstance(wanted, Choice)):
        return None
    try:
        return {wanted.name: wanted.read(output)}
    except INVALID:
        return None


def is_stray_output(answer: str | None, output: str, draft: Candidate) -> bool:
    """Whether the model has only copied a printed count, label or error, where the draft gives another kind of text."""
    if not _is_text(draft) or answer is None or answer not in (output, *output.splitlines()):
        return False
    if not draft.phase:
        return not _is_data(answer, draft.call.problem)
    attempt = _attempt(draft)
    if 3 * len(_words(answer)) < len(_words(attempt)):
        return True
    return any(bool(re.search(mark, answer)) != bool(re.search(mark, attempt)) for mark in _MARKS_OF_KIND)


def is_prose(draft: Candidate) -> bool:
    """Whether the draft has written words of its own, as in an e-mail or a summary, which no program works out."""
    return _is_text(draft) and not _is_data(_attempt(draft), draft.call.problem)


def _is_text(draft: Candidate) -> bool:
    """Whether its one output is text, and not mathematics."""
    task = draft.call.task
    return isinstance(task.format, Tagged) and isinstance(task.lone_output, Text)


def _resembles(output: str, draft: Candidate) -> bool:
    """Whether it is a number where the draft has one, or no sentence and mostly the draft's own words."""
    answer = _attempt(draft)
    if not draft.phase:  # The program came first.
        return is_number(output) or (draft.call.is_checked and _is_data(output, draft.call.problem))
    if _NUMBER.fullmatch(output) and _is_text(draft):
        return _NUMBER.fullmatch(answer) is not None
    if _NUMBER.fullmatch(output):  # If the draft answers "(B)", a printed 3 is no answer, but a count or an index.
        return not answer or re.search(r"\d", answer) is not None
    if not draft.call.is_checked or _SENTENCE.search(answer) or _SENTENCE.search(output):
        return False
    ours, theirs = Counter(_words(output)), Counter(_words(answer))
    known = {*theirs, *_words(draft.call.problem)}
    has_no_new_words = all(word in known or word.isdigit() for word in ours)
    return has_no_new_words and 2 * (ours & theirs).total() > theirs.total()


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


def _is_float(text: str) -> bool:
    """Whether it has as many digits as Python prints for a float that no short decimal equals."""
    return "." in text and len(re.sub(r"\D", "", text).lstrip("0")) in _FLOAT_DIGITS


def _confirms(output: str, draft: Candidate) -> bool:
    answer = _attempt(draft)
    return is_number(output) and is_number(answer) and _is_float(output) and math.isclose(float(output), float(answer))


def _rounded(text: str) -> str:
    """Noise shows as a long run of zeros or nines near the end of the fraction. Any other number stays as it is."""
    noise = _NOISE.search(text.partition(".")[2])
    if not noise or not _is_float(text):
        return text
    return f"{round(Decimal(text), noise.start() + 1).normalize():f}"
