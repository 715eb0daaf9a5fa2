"""One output of a signature: how it is described to a model, constrained, read and written.

A value is read exactly or not at all. Nothing is repaired, since a repair may be another value than the model meant.
"""

import dspy
from pydantic.fields import FieldInfo

from rrs_program.tasks.outputs.base import Output, Verbatim, is_a, members_of, spelt
from rrs_program.tasks.outputs.choice import Choice, choices_of
from rrs_program.tasks.outputs.number import Number
from rrs_program.tasks.outputs.structure import Structure
from rrs_program.tasks.outputs.text import Text


def output_for(name: str, field: FieldInfo) -> Output:
    if choices_of(field.annotation):
        return Choice(name, field)
    members = members_of(field.annotation)
    if members and set(members) <= {int, float}:
        return Number(name, field)
    if len(members) == 1 and (members[0] is str or is_a(members[0], dspy.Code, dspy.Reasoning)):
        return Text(name, field)
    return Structure(name, field)
