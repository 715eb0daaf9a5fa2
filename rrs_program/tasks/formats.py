"""How an answer is asked for, forced and read: in a box, in a code fence, or in one tag a field."""

import json
import re
from abc import ABC, abstractmethod
from contextlib import suppress
from enum import Enum
from functools import cached_property
from typing import Any, Literal, get_args, get_origin

import dspy
from dspy.adapters.utils import annotation_allows_none, parse_value
from pydantic import TypeAdapter, ValidationError
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python

from rrs_program.answers.extract import extract_answer, extract_code
from rrs_program.engines.base import Constraint
from rrs_program.transcript import as_text, excerpt

Values = dict[str, Any]
_INVALID = (ValueError, TypeError, RecursionError)


class Format(ABC):
    noun = "answer"
    request: str
    """Asks for the answer."""
    lead: str
    """Starts the answer for a model that has not given one."""
    stop: tuple[str, ...] = ()
    """Ends a forced answer."""
    close = ""
    """Completes a forced answer that the model ended without closing."""
    reserve: int
    """The most tokens that a forced answer needs."""
    constraint: Constraint | None = None
    """What all of a forced answer must be, where the engine can see to that."""

    @abstractmethod
    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        """The output fields, typed; None if the reply does not give them."""

    def errors(self, reply: str) -> list[str]:
        """Why the outputs that the reply gives fail validation, a sentence each."""
        return []

    @property
    def open_lead(self) -> str:
        """`lead` without a last brace. Tokenizers join `{-` into one token, so after `{` a model avoids the minus."""
        return self.lead.removesuffix("{")

    @property
    def demand(self) -> str:
        """Takes the place of `lead` where the model's reply cannot be started for it."""
        return self.request

    def write(self, values: Values) -> str:
        """The answer as the model should give it, for demonstrations."""
        return "\n".join(f"<{name}>{_spelt(value)}</{name}>" for name, value in values.items())


def described(outputs: dict[str, FieldInfo]) -> str:
    """What the outputs are, without the form that they are asked for in. Empty if the signature does not say."""
    about = {name: _describe(name, field) for name, field in outputs.items()}
    return "; ".join(about.values() if len(about) == 1 else (f"{name} {text}".strip() for name, text in about.items()))


def format_for(outputs: dict[str, FieldInfo]) -> Format:
    if len(outputs) == 1:
        ((name, field),) = outputs.items()
        kind = field.annotation
        if isinstance(kind, type) and issubclass(kind, dspy.Code):
            return Fenced(name, kind)
        if kind in (int, float, bool) or _choices(kind) or (kind is str and name in ("answer", "final_answer")):
            return Boxed(name, field)
    return Tagged(outputs)


class Boxed(Format):
    lead = "**Final Answer:** \\boxed{"
    stop = ("\n",)
    close = "}"
    reserve = 64

    def __init__(self, name: str, field: FieldInfo):
        self.name, self.field, self.tagged = name, field, Tagged({name: field})
        about = _describe(name, field)
        self.request = "Put your final answer within \\boxed{}." + (f" The answer: {about}." if about else "")

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        answer = extract_answer(reply, cut_off=cut_off, prose=False)
        return self.tagged.read(reply) if answer is None else _typed(self._found(answer), self.tagged.outputs)

    def errors(self, reply: str) -> list[str]:
        answer = extract_answer(reply, prose=False)
        return self.tagged.errors(reply) if answer is None else _errors(self._found(answer), self.tagged.outputs)

    def _found(self, answer: str) -> Values:
        if self.field.annotation is not str:
            answer = re.sub(r"\\(?:text|textbf|mathrm|mathbf)\s*\{([^{}]*)\}", r"\1", answer).strip()
            if not _named(answer, self.field):  # A choice may itself be `U.S.` or `$5`.
                answer = answer.strip("$ .")
        if self.field.annotation in (int, float):
            answer = re.sub(r"(?<=\d)(?:,|\{,\}|,\\!|\\,)(?=\d{3}\b)|\\[$%]", "", answer)
            answer = re.sub(r"\\[dt]?frac\{(\d+)\}\{(\d+)\}", r"\1/\2", answer)
            if fraction := re.fullmatch(r"(-?)(\d{1,30})/([1-9]\d{0,30})", answer):
                answer = f"{fraction[1]}{int(fraction[2]) / int(fraction[3])}"
        return {self.name: answer}

    def write(self, values: Values) -> str:
        return f"\\boxed{{{values[self.name]}}}"


class Fenced(Format):
    stop = ("\n```",)
    close = "\n```"
    reserve = 1024

    def __init__(self, name: str, kind: type[dspy.Code]):
        self.name, self.kind = name, kind
        language = kind.language.lower()
        self.request = f"End with the whole program in one ```{language} code block."
        self.lead = f"The whole program:\n\n```{language}\n"

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        program = extract_code(reply, self.kind.language)
        # Validation would look for a fence again, and find one in a string of the program.
        return None if program is None else {self.name: self.kind.model_construct(code=program)}

    def write(self, values: Values) -> str:
        return f"{self.lead}{as_text(values[self.name])}\n```"


class Tagged(Format):
    def __init__(self, outputs: dict[str, FieldInfo]):
        self.outputs = outputs
        lines = [f"<{name}>{text}</{name}>" for name, text in self._placeholders.items()]
        self.request = "End with your final answer in exactly this form:\n" + "\n".join(lines)
        self.lead = f"Final answer:\n<{next(iter(outputs))}>"
        self.close = f"</{list(outputs)[-1]}>"
        self.stop = (self.close,)
        self.reserve = 256 * len(outputs)

    @cached_property
    def _placeholders(self) -> dict[str, str]:
        return {name: _describe(name, field) or "..." for name, field in self.outputs.items()}

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        found = self._found(reply)
        return _typed(found, self.outputs) if found.keys() & self.outputs.keys() else None

    def errors(self, reply: str) -> list[str]:
        return _errors(self._found(reply), self.outputs)

    def _found(self, reply: str) -> Values:
        found: Values = {}
        for name in self.outputs:
            end = reply.rfind(f"</{name}>")
            if end >= 0 and (start := reply.rfind(f"<{name}>", 0, end)) >= 0:
                found[name] = _without_echo(reply[start + len(name) + 2 : end].strip(), self._placeholders[name])
        if not found:
            # Many models answer a request for fields with a JSON object, whatever form was asked for.
            with suppress(ValueError, RecursionError):
                found = json.loads(reply[reply.index("{") : reply.rindex("}") + 1])
        return found


def _without_echo(text: str, placeholder: str) -> str:
    """Models copy a field's description from the request, in place of its value or after it."""
    if len(placeholder.split()) < 3 or not text.endswith(placeholder):  # A shorter one may be the value itself.
        return text
    return text.removesuffix(placeholder).rstrip("> \n")


def _choices(kind: Any) -> list[Any]:
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    return list(kind) if isinstance(kind, type) and issubclass(kind, Enum) else []


def _spelt(choice: Any) -> str:
    value = to_jsonable_python(choice, fallback=str)
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else str(value)


def _describe(name: str, field: FieldInfo) -> str:
    kind: Any = field.annotation
    extra: Any = field.json_schema_extra
    simple: dict[Any, str] = {
        str: "",
        dspy.Reasoning: "",
        int: "an integer",
        float: "a decimal number",
        bool: "True or False",
    }
    if kind in simple:
        shape = simple[kind]
    elif choices := _choices(kind):
        shape = "one of " + ", ".join(map(_spelt, choices))
    elif isinstance(kind, type) and issubclass(kind, dspy.Code):
        shape = f"{kind.language} code"  # type: ignore[attr-defined]
    else:
        shape = "JSON with the schema " + json.dumps(TypeAdapter(kind).json_schema(), ensure_ascii=False)
    about = extra["desc"] if extra["desc"] != f"${{{name}}}" else ""
    return "; ".join(filter(None, (about.rstrip("."), shape, extra.get("constraints"))))


def _typed(found: Values, outputs: dict[str, FieldInfo]) -> Values | None:
    values: Values = {}
    for name, field in outputs.items():
        if name not in found:
            if field.is_required() and not annotation_allows_none(field.annotation):
                return None
            values[name] = None if field.is_required() else field.get_default(call_default_factory=True)
            continue
        if found[name] in ("", "..."):
            return None
        try:
            values[name] = _validated(found[name], field)
        except _INVALID:
            return None
    return values


def _named(text: Any, field: FieldInfo) -> list[Any]:
    """The field's choices that the text spells, in any case."""
    return [choice for choice in _choices(field.annotation) if _spelt(choice).lower() == str(text).lower()]


def _validated(text: Any, field: FieldInfo) -> Any:
    choices = _named(text, field)
    if field.annotation == str | None and isinstance(text, str):
        value = _text_or_null(text)
    else:
        value = choices[0] if len(choices) == 1 else parse_value(text, field.annotation)
    return TypeAdapter(field.rebuild_annotation()).validate_python(value) if field.metadata else value


def _text_or_null(text: str) -> str | None:
    """An optional text is asked for as JSON, and often given bare."""
    with suppress(ValueError):
        if text.startswith('"'):
            return str(json.loads(text))
    return None if text in ("null", "None") else text


def _errors(found: Values, outputs: dict[str, FieldInfo]) -> list[str]:
    errors = []
    for name, field in outputs.items():
        if found.get(name, "") in ("", "..."):  # An output that was not given has nothing to validate.
            continue
        try:
            _validated(found[name], field)
        except _INVALID as error:
            errors += _explained(name, found[name], field, error)
    return errors


def _explained(name: str, given: Any, field: FieldInfo, error: Exception) -> list[str]:
    def sentence(path: str, cause: str, value: Any) -> str:
        return f"`{path}`: {cause.rstrip('.')} (given: {excerpt(_spelt(value), 200)})."

    if choices := _choices(field.annotation):
        return [sentence(name, f"Input should be one of {', '.join(map(_spelt, choices))}", given)]
    if not isinstance(error, ValidationError):
        return [sentence(name, str(error), given)]
    return [
        sentence(".".join(map(str, (name, *part["loc"]))), part["msg"], part["input"] if part["loc"] else given)
        for part in error.errors()[:10]
    ]
