"""One program, in a code fence."""

import re

from rrs_program.answers.extract import extract_code
from rrs_program.tasks.formats.base import Format, Values
from rrs_program.tasks.outputs import Text, Verbatim

_FENCE_LINE = re.compile(r"(?m)^[ \t]*+```")


class Fenced(Format):
    stop = ("\n```",)
    close = "\n```"
    reserve = 1024
    may_be_long = True

    def __init__(self, output: Text):
        self.output = output
        self.language = output.kind.language.lower()
        self.request = f"End with the whole program in one ```{self.language} code block."
        self.lead = f"The whole program:\n\n```{self.language}\n"

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        program = extract_code(reply, self.language)
        return None if program is None else {self.output.name: self.output.read(Verbatim(program))}

    def unfinished(self, reply: str) -> str | None:
        parts = _FENCE_LINE.split(reply)
        return parts[-1] if len(parts) % 2 == 0 else None

    def write(self, values: Values) -> str:
        code = self.output.spell(values[self.output.name])
        fence = max(["``", *re.findall("`+", code)], key=len) + "`"
        return f"The whole program:\n\n{fence}{self.language}\n{code}\n{fence}"
