"""Some parts of an answer, asked for again. What is read is the whole answer, with those parts replaced."""

from collections.abc import Mapping, Sequence

import dspy
from pydantic.fields import FieldInfo

from rrs_program.tasks.formats.base import Span, Values
from rrs_program.tasks.formats.tagged import Tagged
from rrs_program.tasks.outputs import Output, output_for
from rrs_program.tasks.paths import replaced, type_at


class Parts(Tagged):
    """Each part's tag is its path."""

    def __init__(self, fields: Mapping[str, FieldInfo], values: Values, paths: Sequence[str]):
        super().__init__([_output_at(fields, path) for path in paths])
        self._values = values

    @property
    def legend(self) -> str:
        return ""

    @property
    def request_after_legend(self) -> str:
        lines = ["Write only this, and nothing else:"]
        for place in self.places:
            what = place.output.description or "its text"
            lines.append(f"Between {place.opening} and {place.close}, write {what}")
        return "\n".join(lines)

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        parts = super().read(reply, cut_off)
        if parts is None:
            return None
        values = self._values
        for path, part in parts.items():
            values = replaced(values, path, part)
        return values

    def span(self, reply: str, name: str) -> Span | None:
        return super().span(reply, name) if name in self.outputs else None

    def untyped(self, reply: str) -> Values:
        return {}


def _output_at(fields: Mapping[str, FieldInfo], path: str) -> Output:
    if path in fields:
        return output_for(path, fields[path])
    signature = dspy.Signature(
        {"given": (str, dspy.InputField()), "part": (type_at(fields, path), dspy.OutputField(desc=""))}
    )
    return output_for(path, signature.output_fields["part"])
