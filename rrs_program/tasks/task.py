"""The user's signature: how its inputs become the problem, and how its outputs are compared."""

from typing import Any

import dspy
from dspy.adapters.types.base_type import CUSTOM_TYPE_START_IDENTIFIER
from dspy.adapters.utils import annotation_allows_none, format_field_value

from rrs_program.answers.maths.equivalence import equivalent
from rrs_program.errors import InputError
from rrs_program.signatures import wording
from rrs_program.tasks.formats import Boxed, Values, format_for

MATHEMATICS = "problem -> answer"
CODE = dspy.Signature({"problem": (str, dspy.InputField()), "answer": (dspy.Code, dspy.OutputField())})


class Task:
    def __init__(self, signature: str | type[dspy.Signature]):
        self.signature = dspy.ensure_signature(signature)
        self.inputs, self.outputs = self.signature.input_fields, self.signature.output_fields
        if "reflection" in self.outputs:
            raise InputError("a signature's output cannot be named `reflection`: RRSModule returns its record there")
        if not self.inputs or not self.outputs:
            raise InputError("the signature needs at least one input and one output")
        self.instructions = wording(self.signature)
        self.format = format_for(self.outputs)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Task":
        return self

    def bind(self, given: Values) -> Values:
        """The signature's inputs, with their defaults."""
        inputs = {}
        for name, field in self.inputs.items():
            if name not in given and field.is_required() and not annotation_allows_none(field.annotation):
                raise InputError(f"the input `{name}` is missing; given: {', '.join(given) or 'none'}")
            default = None if field.is_required() else field.get_default(call_default_factory=True)
            inputs[name] = given.get(name, default)
        if all(value is None or (isinstance(value, str) and not value.strip()) for value in inputs.values()):
            raise InputError(f"the {' and '.join(inputs)} {'is' if len(inputs) == 1 else 'are'} empty")
        return inputs

    def problem(self, inputs: Values) -> str:
        parts = [self.instructions] if self.instructions else []
        for name, field in self.inputs.items():
            if (value := inputs.get(name)) is None:
                continue
            text = value if isinstance(value, str) else str(format_field_value(field, value))
            if not isinstance(value, str) and CUSTOM_TYPE_START_IDENTIFIER in text:
                raise InputError(f"the input `{name}` holds an image, audio or file, and RRSModule takes text only")
            about = field.json_schema_extra["desc"]
            label = name if about == f"${{{name}}}" else f"{name} ({about})"
            parts.append(text if len(self.inputs) == 1 and label == name else f"{label}: {text}")
        problem = "\n\n".join(parts)
        try:
            problem.encode()
        except UnicodeEncodeError as error:
            raise InputError(f"the problem is not valid Unicode, near character {error.start}") from None
        return problem

    def answer(self, values: Values | None) -> Any:
        """The one output's value, or all outputs by name."""
        return next(iter(values.values())) if values and len(self.outputs) == 1 else values

    @property
    def is_mathematics(self) -> bool:
        return isinstance(self.format, Boxed) and self.format.field.annotation is str

    @property
    def has_free_text(self) -> bool:
        kinds = [field.annotation for field in self.outputs.values()]
        loose = (str, dspy.Code, dspy.Reasoning)
        return not self.is_mathematics and any(isinstance(kind, type) and issubclass(kind, loose) for kind in kinds)

    def same(self, one: Any, other: Any) -> bool:
        return equivalent(one, other) if self.is_mathematics else bool(one == other)
