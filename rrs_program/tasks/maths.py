"""Mathematics: one answer in a box, compared by what it means."""

import re
from enum import Enum
from typing import Annotated, Any

from rrs_program.answers.extract import after_thinking, extract_answer
from rrs_program.answers.maths.equivalence import equivalent
from rrs_program.answers.options import letter_in, names_option, options_of
from rrs_program.errors import InputError
from rrs_program.tasks.formats import Boxed, Format
from rrs_program.tasks.outputs import output_for
from rrs_program.tasks.task import Example, Grading, Task
from rrs_program.transcript import as_text

_MARK = "mathematics"
MathAnswer = Annotated[str, _MARK]
"""The type of a lone text output that is asked for in a box, and compared as mathematics."""


class Mathematics(Task):
    kind, has_free_text = "math", False

    def fits(self, plain: Task) -> bool:
        """The default signature, or one whose output says so. Any other text is only text."""
        field, *others = plain.outputs.values()
        if others or field.annotation is not str:
            return False
        return _MARK in field.metadata or list(plain.signature.fields) == ["problem", "answer"]

    def choose_format(self) -> Format:
        ((name, field),) = self.outputs.items()
        return Boxed(output_for(name, field))

    def same(self, one: Any, other: Any) -> bool:
        return equivalent(one, other)

    def find(self, output: str, cut_off: bool = False) -> str | None:
        word = re.fullmatch(r"\W*+([^\W\d_]++)\W*+", after_thinking(output))  # A reply of one word is its own answer.
        return extract_answer(output, cut_off=cut_off) or (word[1] if word else None)

    def answer_in(self, value: Any) -> str | None:
        text = self.spelt(value)
        reply = after_thinking(text).strip()
        if r"\boxed" not in text and _is_bare(reply):
            return reply
        return extract_answer(text) or (None if re.search(r"\d", reply) else reply)

    def spelt(self, value: Any) -> str:
        if isinstance(value, Enum):
            return self.spelt(value.value)
        if isinstance(value, tuple | list | set | frozenset):
            members = ", ".join(f"({self.spelt(v)})" if isinstance(v, list) else self.spelt(v) for v in value)
            return f"({members})" if isinstance(value, tuple) else members or r"\emptyset"
        return as_text(value) or ""

    def matches(self, answer: str, gold: str, example: Example, grading: Grading) -> bool:
        letter = letter_in(gold)
        if letter and letter in (options := options_of(example.get("problem") or "")):
            return names_option(answer, letter, options, equivalent)
        if grading.tolerance is not None:
            return equivalent(answer, gold, tolerance=grading.tolerance)
        return equivalent(answer, gold, tolerance=example.get("tolerance", 0.0), error=_error(example.get("error")))


def _is_bare(text: str) -> bool:
    """Whether `text` is an answer by itself, with at most a unit or a connective: no sentence."""
    if re.fullmatch(r"\W{0,2}\d[\d,./]*(?: [a-z]+){1,3}", text):
        return True
    prose = re.findall(r"[^\W\d_]{3,}", re.sub(r"\\text\w*\{[^{}]*\}|\\[a-zA-Z]+|\b(?:and|sqrt)\b", " ", text))
    return bool(text) and not prose and "\n" not in text


def _error(cell: Any) -> float:
    """OlympiadBench's absolute error. Where it lists one for each part of an answer, the strictest holds."""
    try:
        return min(float(part.strip() or 0) for part in str(cell or "").split(","))
    except ValueError as error:
        raise InputError(f"the allowed error must be a number, not {cell!r}") from error
