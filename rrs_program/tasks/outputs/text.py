"""A `str`, `dspy.Code` or `dspy.Reasoning`: written as it is, with nothing escaped."""

import re
from typing import Any

import dspy
from pydantic.fields import FieldInfo

from rrs_program.answers.fences import fenced_blocks
from rrs_program.tasks.outputs.base import Output, Verbatim, is_a, members_of
from rrs_program.transcript import as_text

ANSWER_NAMES = ("answer", "final_answer")
"""Models put an output of such a name in a box, even unasked."""
_PLACEHOLDERS = ("...", "…")
_BOX = re.compile(r"\$*\\boxed\{(.*)\}\$*", re.S)
_LATEX_TEXT = re.compile(r"\\text(?:bf|it|rm|tt)?\{([^{}]*)\}")
_BLANK_LINES = re.compile(r"\A(?:[ \t\r]*+\n)++")


def without_text_command(latex: str) -> str:
    r"""`Paris` for `\text{Paris}`. Anything that is more than one such command stays as it is."""
    whole = _LATEX_TEXT.fullmatch(latex)
    return re.sub(r"\\([ %$&#_])", r"\1", whole[1]).strip() if whole else latex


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
        if isinstance(member, float | list | dict):  # The number 3.10 has already lost its zero.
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
        is_indent = text.startswith(("  ", "\t")) and (self.is_code or "\n" in text)
        if not on_own_lines and not is_indent:
            text = text.lstrip()
        if self.is_code and text.lstrip().startswith("```"):
            blocks = list(fenced_blocks(text))
            if len(blocks) != 1:
                raise ValueError("Input should be one block of code")
            return blocks[0].code
        box = _BOX.fullmatch(text)
        if box and self.name in ANSWER_NAMES and text.count(r"\boxed") == 1:
            return without_text_command(box[1].strip())
        return text
