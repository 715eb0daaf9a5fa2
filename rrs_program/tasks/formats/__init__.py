"""How an answer is asked for, forced and read: in a box, in a code fence, in one tag an output, or bare."""

from pydantic.fields import FieldInfo

from rrs_program.tasks.formats.bare import Bare, bare_format
from rrs_program.tasks.formats.base import Format, Place, Span, Values
from rrs_program.tasks.formats.boxed import Boxed
from rrs_program.tasks.formats.fenced import Fenced
from rrs_program.tasks.formats.parts import Parts
from rrs_program.tasks.formats.tagged import Tagged
from rrs_program.tasks.outputs import Choice, Number, Output, Text, output_for


def format_for(fields: dict[str, FieldInfo]) -> Format:
    outputs = [output_for(name, field) for name, field in fields.items()]
    first = outputs[0]
    if len(outputs) > 1 or first.nullable:
        return Tagged(outputs)
    if isinstance(first, Text) and first.is_code:
        return Fenced(first)
    if _fits_a_box(first):
        return Boxed(first)
    tagged = Tagged(outputs)
    tagged.bare = bare_format(first)
    return tagged


def _fits_a_box(output: Output) -> bool:
    if isinstance(output, Choice):
        return all(choice and choice.isprintable() and set(choice).isdisjoint("{}<\\") for choice in output.choices)
    return isinstance(output, Number)
