"""A `str`, `dspy.Code` or `dspy.Reasoning`: written as it is, with nothing escaped."""

import re
from typing import Any

import dspy
from pydantic.fields import FieldInfo

from rrs_program.answers.extract import last_box
from rrs_program.answers.fences import fenced_blocks
from rrs_program.tasks.outputs.base import Output, Verbatim, is_a, members_of
from rrs_program.transcript import as_text

ANSWER_NAMES = ("answer", "final_answer")
"""Models put an output of such a name in a box, even unasked."""
_PLACEHOLDERS = ("...", "…")
_LATEX_TEXT = re.compile(r"\\(?:text(?:bf|it|rm|tt)?|mathrm)\{([^{}]*)\}")
_ESCAPED = re.compile(r"\\([ %$&#_])")
_BLANK_LINES = re.compile(r"\A(?:[ \t\r]*+\n)++")
_ANNOUNCED_CODE = re.compile(r"(?:[^\n`]*:\s*+)?```")


def without_text_command(latex: str) -> str:
    r"""`Paris` for `\text{Paris}`. Anything that is more than one such command stays as it is."""
    whole = _LATEX_TEXT.fullmatch(latex)
    return _ESCAPED.sub(r"\1", whole[1]).strip() if whole else latex


class Text(Output):
    def __init__(self, name: str, field: FieldInfo):
        super().__init__(name, field)
        (self.kind,) = members_of(field.annotation)
        self.is_code = is_a(self.kind, dspy.Code)

    @property
    def shape(self) -> str:
        shape = f"{self.kind.language} code" if self.is_code else ""
        if self.nullable:
            return f"{shape or 'text'}, or null"
        return shape

    def parse(self, text: str) -> Any:
        if not isinstance(text, Verbatim):
            text = self._unframed(text)
            if text in _PLACEHOLDERS or (len(text.split()) > 2 and text in (self.purpose, self.description)):
                raise ValueError("Input should be the value itself, and not a placeholder")
        if self.is_code:  # Validation would strip it, and look for a fence in the program's own strings.
            return self.kind.model_construct(code=str(text))
        return self.adapter.validate_python(str(text))

    def text_for(self, member: Any) -> str:
        # As a number, 3.10 has already lost its zero.
        is_missing = member is None and not self.is_optional
        if is_missing or isinstance(member, float | list | dict) or member in _PLACEHOLDERS:
            raise ValueError("Input should be text")
        return super().text_for(member)

    def spell(self, value: Any) -> str:
        if isinstance(value, dspy.Reasoning):
            return str(value.content)
        if isinstance(value, dspy.Code | str):
            return as_text(value) or ""
        return super().spell(value)

    def _unframed(self, text: str) -> str:
        """Without the space that sets it off from its tags. An indent is part of it."""
        on_own_lines = _BLANK_LINES.match(text)
        text = _BLANK_LINES.sub("", text).rstrip()
        if not on_own_lines and not self._is_indented(text):
            text = text.lstrip()
        return _code_in(text) if self.is_code else self._without_latex(text)

    def _is_indented(self, text: str) -> bool:
        first, *others = text.split("\n")
        if first.startswith(("  ", "\t")):
            return self.is_code or bool(others)
        return self.is_code and bool(others) and all(line.startswith(" ") for line in others if line)

    def _without_latex(self, text: str) -> str:
        """Without a box around all of it, where that is only the model's habit."""
        is_answer = self.name in ANSWER_NAMES
        box = last_box(text) if text.lstrip("$").startswith("\\boxed{") else None
        if box is None or re.sub(r"\s", "", text.strip("$")) != re.sub(r"\s", "", f"\\boxed{{{box}}}"):
            return without_text_command(text) if is_answer else text
        if _LATEX_TEXT.fullmatch(box):
            return without_text_command(box)
        if not is_answer:
            return text
        plain = _ESCAPED.sub(r"\1", box)
        return box if "\\" in plain else plain


def _code_in(text: str) -> str:
    """Models put code in a fence, even between tags."""
    if not _ANNOUNCED_CODE.match(text.lstrip()):
        return text
    blocks = list(fenced_blocks(text))
    if len(blocks) != 1:
        raise ValueError("Input should be one block of code")
    return blocks[0].code
