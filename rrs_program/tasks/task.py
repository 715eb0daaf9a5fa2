"""Any signature: how its inputs become the problem, and how its answers are compared and graded."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import dspy
from dspy.adapters.utils import annotation_allows_none
from pydantic.fields import FieldInfo

from rrs_program.answers.extract import after_thinking
from rrs_program.engines.messages import Media
from rrs_program.errors import InputError
from rrs_program.signatures import wording
from rrs_program.tasks.formats import Format, Parts, Values, format_for
from rrs_program.tasks.formats.base import INVALID
from rrs_program.tasks.history import history_input, messages_in
from rrs_program.tasks.inputs import input_text
from rrs_program.tasks.metric import Metric
from rrs_program.tasks.outputs import Output, Structure, Text, output_for
from rrs_program.tasks.verifier import Verifier
from rrs_program.transcript import as_text

Example = Any
"""A `dspy.Example`, or a dict with the same fields."""
CALL_OPTIONS = ("lm", "config")
"""What a call may take beside the inputs."""


@dataclass(frozen=True)
class Grading:
    """How problems are graded, and whether methods may see a coding problem's public tests."""

    tolerance: float | None = None
    sandbox: bool = True
    public_tests: bool = True
    metric_timeout: float = 120.0
    metrics: tuple[tuple[str, Metric], ...] = ()
    """By name. The first is also the task's own."""


@dataclass(frozen=True)
class Grade:
    """The verdict is `correct`, `wrong_answer` or `no_answer`; for code, the status of the first failing test."""

    correct: bool
    verdict: str
    score: float | None = None
    """A metric's."""
    feedback: str = ""


class Task:
    """It compares answers by value. A subclass overrides what it knows better."""

    kind = ""
    """The `kind` of its examples."""
    usual_signature: str | type[dspy.Signature] = "problem -> answer"
    """What its examples are asked with."""
    has_gold = True
    """Whether an example's `gold` is all that grading needs."""

    def __init__(self, signature: str | type[dspy.Signature] | None = None):
        if isinstance(signature, dspy.Module):
            raise InputError(
                f"a signature is needed here, not a {type(signature).__name__}: "
                "to add reflection to a module or a program, use rrs_program.with_reflection(program)"
            )
        self.signature = dspy.ensure_signature(self.usual_signature if signature is None else signature)
        self.inputs, self.outputs = self.signature.input_fields, self.signature.output_fields
        if "reflection" in self.outputs:
            raise InputError("a signature's output cannot be named `reflection`: RRSModule returns its record there")
        if not self.inputs or not self.outputs:
            raise InputError("the signature needs at least one input and one output")
        self.instructions = wording(self.signature)
        self.format = self.choose_format()

    def choose_format(self) -> Format:
        return format_for(self.outputs)

    @property
    def lone_output(self) -> Output | None:
        if len(self.outputs) > 1:
            return None
        ((name, field),) = self.outputs.items()
        return output_for(name, field)

    @property
    def answer_fields(self) -> dict[str, FieldInfo]:
        """What rules can be about."""
        return self.outputs

    @property
    def text_outputs(self) -> list[str]:
        return [name for name, field in self.answer_fields.items() if isinstance(output_for(name, field), Text)]

    def shown(self, values: Values) -> str:
        """As the model would have written them."""
        return self.format.write(values)

    def parts(self, values: Values, paths: Sequence[str]) -> tuple[Format, Values]:
        """The format that asks for these parts alone, and the outputs that stay as they are."""
        standing = {name: value for name, value in values.items() if name not in paths}
        return Parts(self.outputs, values, paths), standing

    def claims(self, values: Values) -> Values:
        """The part of an answer that states facts, which no repair may falsify."""
        return values

    def revalidated(self, values: Values) -> Values | None:
        """For values that RRS has put together from parts. None if they are not valid as a whole."""
        for name, field in self.outputs.items():
            output = output_for(name, field)
            try:
                if isinstance(output, Structure):
                    output.read(output.spell(values[name]))
                elif isinstance(values[name], str):
                    output.adapter.validate_python(values[name])
            except INVALID:
                return None
        return values

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "format"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.format = self.choose_format()

    def __deepcopy__(self, memo: dict[int, Any]) -> "Task":
        return self

    def bind(self, given: Values) -> Values:
        """The signature's inputs, with their defaults."""
        for name, field in self.inputs.items():
            if name not in given and field.is_required() and not annotation_allows_none(field.annotation):
                raise InputError(f"the input `{name}` is missing; given: {', '.join(given) or 'none'}")
        unknown = [name for name in given if name not in self.inputs and name not in CALL_OPTIONS]
        left_out = [name for name in self.inputs if name not in given]
        if unknown and left_out:  # Its default would stand in for what may have been given under a wrong name.
            raise InputError(f"`{unknown[0]}` is not an input: did you mean `{'` or `'.join(left_out)}`?")
        inputs = {name: given.get(name, default) for name, default in self.defaults().items()}
        others = [value for name, value in inputs.items() if name != self.history_input]
        if not self.history(inputs) and all(v is None or (isinstance(v, str) and not v.strip()) for v in others):
            raise InputError(f"the {' and '.join(inputs)} {'is' if len(inputs) == 1 else 'are'} empty")
        return inputs

    def defaults(self) -> Values:
        """None for an input that has none."""
        return {
            n: None if f.is_required() else f.get_default(call_default_factory=True) for n, f in self.inputs.items()
        }

    def may_be_null(self, output: str) -> bool:
        return bool(annotation_allows_none(self.outputs[output].annotation))

    @property
    def history_input(self) -> str | None:
        """The name of the input that is a `dspy.History`."""
        return history_input(self.inputs)

    def history(self, inputs: Values) -> list[Values]:
        """Its messages. What stands beside the signature's fields, such as a result's `reflection`, is left out."""
        if (name := self.history_input) is None:
            return []
        fields = self.signature.fields.keys() - {name}
        messages = messages_in(name, inputs.get(name))
        return [{key: message[key] for key in message if key in fields} or message for message in messages if message]

    def problem(self, inputs: Values, media: Media | None = None) -> str:
        """All the inputs as one text, any history included. What is no text is added to `media`."""
        parts = [self.instructions] if self.instructions else []
        for name, field in self.inputs.items():
            if (value := inputs.get(name)) is None:
                continue
            if name == self.history_input and not isinstance(value, str):
                value = {"messages": self.history(inputs)}
            text = input_text(name, field, value, {} if media is None else media)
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

    def fits(self, plain: "Task") -> bool:
        """Whether a user's signature, given as a plain task, is one of this kind."""
        return False

    @property
    def has_free_text(self) -> bool:
        kinds = [field.annotation for field in self.outputs.values()]
        return any(isinstance(kind, type) and issubclass(kind, (str, dspy.Code, dspy.Reasoning)) for kind in kinds)

    def same(self, one: Any, other: Any) -> bool:
        """The join's comparison."""
        return bool(one == other)

    def inputs_of(self, example: Example) -> Values:
        """All of a problem that a method may see."""
        return {"problem": example.problem}

    def verifier(self, example: Example, grading: Grading) -> Verifier | None:
        """A check that methods may use on this problem. It must hold nothing of the gold answer."""
        return None

    def find(self, output: str, cut_off: bool = False) -> str | None:
        """The answer in all that a model wrote."""
        return as_text(self.answer(self.format.read(after_thinking(output), cut_off)))

    def answer_in(self, value: Any) -> str | None:
        """The answer in what a user's program gave, which may be bare, typed, or a whole reply."""
        return self.find(self.spelt(value)) or self.spelt(value)

    def spelt(self, value: Any) -> str:
        return as_text(value) or ""

    def require_grader(self, grading: Grading) -> None:
        """Raise `RRSError` if answers cannot be graded on this machine."""

    def grade(self, example: Example, answer: str | None, grading: Grading) -> Grade:
        gold = self.spelt(example.get("gold", example.get("answer")))  # DSPy's own data sets call it `answer`.
        if not gold.strip():
            raise InputError("the problem has no gold answer: give it a 'gold' field")
        if answer is None or not answer.strip():
            return Grade(False, "no_answer")
        correct = self.matches(answer, gold, example, grading)
        return Grade(correct, "correct" if correct else "wrong_answer")

    def matches(self, answer: str, gold: str, example: Example, grading: Grading) -> bool:
        return self.same(answer, gold)
