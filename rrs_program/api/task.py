"""A chat as a task. The output is a whole reply, and its answer is what the reply concludes, if it concludes one."""

import json
import re
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import count
from typing import Any

import dspy
from jsonschema import Draft202012Validator, SchemaError, ValidationError, validators
from pydantic.fields import FieldInfo
from pydantic_core import SchemaError as PatternError
from pydantic_core import SchemaValidator, core_schema, from_json
from referencing import Registry
from referencing.exceptions import Unresolvable

from rrs_program.answers.extract import extract_answer
from rrs_program.answers.maths.equivalence import equivalent
from rrs_program.api.failures import Failure
from rrs_program.engines.constraint import Constraint
from rrs_program.tasks import Format, Task, Values
from rrs_program.tasks.formats import Span
from rrs_program.transcript import BREAK, evolve, excerpt

LONGEST_SCHEMA = 65_536
_REPLY = 8192  # The most tokens for a forced one.
_MOST_REFERENCES = 5000
_WHOLE_REPLY = dspy.Signature("message -> reply")
_followed: ContextVar[Iterator[int]] = ContextVar("rrs_references")


class Concluded(str):
    """An answer that a reply boxes or states, as opposed to a whole reply."""


class Prose(Format):
    noun, request, lead, reserve = "reply", "", "", _REPLY
    demand = "Give your reply to the user now."

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        if not (reply := reply.replace(BREAK, "").strip()):
            return None
        answer = extract_answer(reply, cut_off=cut_off)
        return {"answer": Concluded(answer) if answer else reply, "reply": reply, "cut_off": cut_off}

    def span(self, reply: str, name: str) -> Span | None:
        return Span(0, len(reply), is_closed=False)

    def write(self, values: Values) -> str:
        return f"The answer is $\\boxed{{{values['answer']}}}$."


class Json(Format):
    noun, lead, reserve = "reply", "", _REPLY

    def __init__(self, schema: dict[str, Any]):
        text = json.dumps(schema, ensure_ascii=False)
        if len(text) > LONGEST_SCHEMA:
            raise _unusable(f"it is longer than {LONGEST_SCHEMA:,} characters")
        if '"patternProperties"' in text or re.search(r'"\$dynamicRef"|"\$ref": "(?!#)', text):
            raise _unusable("it may hold neither patternProperties nor a $ref to another document")
        try:
            Draft202012Validator.check_schema(schema)
        except (SchemaError, RecursionError) as error:
            raise _unusable(excerpt(getattr(error, "message", "it is nested too deeply"), 300)) from None
        self.request = f"Reply with nothing but JSON that fits this schema: {text}"
        self.constraint = Constraint(schema=text)
        # Under a `$schema`, jsonschema would go back to its own validator.
        bare = json.loads(
            text, object_hook=lambda part: {k: v for k, v in part.items() if k != "$schema" or isinstance(v, dict)}
        )
        self._validator = _Validator(bare, registry=Registry())

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        text, faults = self._checked(reply)
        return None if faults else {"answer": json.dumps(json.loads(text), sort_keys=True), "reply": text}

    def errors(self, reply: str) -> list[str]:
        return self._checked(reply)[1]

    def write(self, values: Values) -> str:
        return str(values["answer"])

    def _checked(self, reply: str) -> tuple[str, list[str]]:
        """Models put JSON in a code fence, or after a sentence."""
        reply = reply.replace(BREAK, "").strip()
        start = min((at for at in map(reply.find, "{[") if at >= 0), default=None)
        text = reply if start is None else reply[start : max(map(reply.rfind, "}]")) + 1]
        _followed.set(count())
        try:
            fault = next(self._validator.iter_errors(from_json(text, allow_inf_nan=False)), None)
        except ValueError as error:
            return text, [f"It is not JSON: {error}."]
        except (Unresolvable, RecursionError, PatternError):
            raise _unusable("a $ref leads nowhere or in a circle, or a pattern has a look-around") from None
        return text, [f"{fault.json_path}: {excerpt(fault.message, 300)}."] if fault else []


class Chat(Task):
    usual_signature = dspy.Signature(
        {"history": (dspy.History, dspy.InputField())} | dspy.Signature("message -> answer").fields
    )
    has_free_text = False

    def choose_format(self) -> Format:
        return Prose()

    @property
    def answer_fields(self) -> dict[str, FieldInfo]:
        return _WHOLE_REPLY.output_fields

    def shown(self, values: Values) -> str:
        return str(values["reply"])

    def revalidated(self, values: Values) -> Values | None:
        return self.format.read(values["reply"], values.get("cut_off", False))

    def asking_for(self, schema: dict[str, Any] | None) -> "Chat":
        return self if schema is None else evolve(self, format=Json(schema))

    def problem(self, inputs: Values, media: dict[str, Any] | None = None) -> str:
        return str(inputs["message"])

    def same(self, one: Any, other: Any) -> bool:
        return equivalent(one, other) if isinstance(one, Concluded) and isinstance(other, Concluded) else one == other


def _unusable(why: str) -> Failure:
    return Failure(400, f"The JSON schema cannot be used: {why}.", param="response_format")


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    """Pydantic matches in linear time. With Python's `re`, one client's pattern could stall the server."""
    if isinstance(value, str) and not SchemaValidator(core_schema.str_schema(pattern=pattern)).isinstance_python(value):
        yield ValidationError(f"{value!r} does not match {pattern!r}")


def _reference(*arguments: Any) -> Iterator[ValidationError]:
    """A few references to references can make the work exponential."""
    if next(_followed.get()) > _MOST_REFERENCES:
        raise _unusable(f"checking a reply follows more than {_MOST_REFERENCES:,} references")
    yield from Draft202012Validator.VALIDATORS["$ref"](*arguments)


_Validator = validators.extend(Draft202012Validator, {"pattern": _pattern, "$ref": _reference})
