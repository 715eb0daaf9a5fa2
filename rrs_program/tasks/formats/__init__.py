"""How an answer is asked for, forced and read: in a box, in a code fence, or in one tag an output."""

from pydantic.fields import FieldInfo

from rrs_program.tasks.formats.base import Format, Place, Values
from rrs_program.tasks.formats.boxed import Boxed
from rrs_program.tasks.formats.fenced import Fenced
from rrs_program.tasks.formats.tagged import Tagged
from rrs_program.tasks.outputs import Choice, Number, Output, Text, output_for


def format_for(fields: dict[str, FieldInfo]) -> Format:
    outputs = [output_for(name, field) for name, field in fields.items()]
    first = outputs[0]
    if len(outputs) > 1 or first.nullable:
        return Tagged(outputs)
    if isinstance(first, Text) and first.is_code:
        return Fenced(first)
    return Boxed(first) if _fits_a_box(first) else Tagged(outputs)


def _fits_a_box(output: Output) -> bool:
    if isinstance(output, Choice):
        return all(choice and choice.isprintable() and set(choice).isdisjoint("{}<\\") for choice in output.choices)
    return isinstance(output, Number)
