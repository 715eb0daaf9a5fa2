"""The format of a DSPy adapter, for a wrapped predictor: its later phases answer as its own prompt has asked."""

import copy
from collections.abc import Collection
from functools import cached_property

import dspy
from dspy.utils.exceptions import AdapterParseError

from rrs_program.engines.constraint import Slot
from rrs_program.tasks.formats.base import Format, Place, Span, Values
from rrs_program.tasks.formats.tagged import Tagged
from rrs_program.tasks.outputs import Text, output_for
from rrs_program.transcript import BREAK, excerpt

_RENAMED = "__dspy_reasoning_field"
"""An adapter may ask for `reasoning` under another name."""
_HEADER, _COMPLETED = "[[ ## ", "[[ ## completed ## ]]"


def adapted_format(adapter: dspy.ChatAdapter, signature: type[dspy.Signature], calls: str = "") -> "Adapted":
    """`signature` is as the adapter renders it. `calls` is the JSON schema of any tool calls."""
    if isinstance(adapter, dspy.XMLAdapter):
        return InTags(adapter, signature, calls)
    if isinstance(adapter, dspy.JSONAdapter):
        return Adapted(adapter, signature, calls)
    return UnderHeaders(adapter, signature, calls)


class Adapted(Format):
    may_be_long = True
    suffers_from_rewriting = True
    verdict_request = Tagged.verdict_request

    def __init__(self, adapter: dspy.ChatAdapter, signature: type[dspy.Signature], calls: str):
        self.adapter = adapter
        self.signature = signature
        self.reserve = 256 * len(signature.output_fields)
        self._calls = calls
        self._standing: Values = {}

    def only(self, names: Collection[str], values: Values) -> "Adapted":
        """Asks for these outputs. What it reads has the others from `values`."""
        form = type(self)(self.adapter, self._with_only(names), self._calls)
        form._standing = values
        return form

    @cached_property
    def request(self) -> str:  # type: ignore[override]
        with dspy.context(callbacks=[]):
            return str(self.adapter.user_message_output_requirements(self.signature) or "")

    @property
    def lead(self) -> str:  # type: ignore[override]
        return "{"

    @property
    def reminder_after_verdict(self) -> str:
        return f"Change only a value that the review has shown to be wrong. {self.request}"

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        """An adapter would take half a value for a whole one."""
        if cut_off:
            return None
        try:
            return self._standing | self._parsed(reply)
        except (AdapterParseError, ValueError):
            return None

    def errors(self, reply: str) -> list[str]:
        try:
            self._parsed(reply)
        except (AdapterParseError, ValueError) as error:
            cause = str(error).partition(f"Adapter {getattr(error, 'adapter_name', '')} failed")[0]
            cause = " ".join(cause.partition("For further information")[0].split())
            lacking = [name for name in self._names if name not in (getattr(error, "parsed_result", None) or ())]
            return [excerpt(cause, 600) or f"The reply gave no `{'` and no `'.join(lacking)}`."]
        return []

    def unfinished(self, reply: str) -> str | None:
        return reply

    def write(self, values: Values) -> str:
        spelt = {asked: values[name] for asked, name in self._names.items() if name in values}
        with dspy.context(callbacks=[]):
            return str(self.adapter.format_assistant_message_content(self._with_only(values), spelt)).strip()

    @cached_property
    def _names(self) -> dict[str, str]:
        """The outputs' own names, by those that they are asked under."""
        fields = self.signature.output_fields
        return {asked: field.json_schema_extra.get(_RENAMED, asked) for asked, field in fields.items()}

    def _with_only(self, names: Collection[str]) -> type[dspy.Signature]:
        signature = self.signature
        for asked, name in self._names.items():
            if name not in names:
                signature = signature.delete(asked)
        return signature

    def _parsed(self, reply: str) -> Values:
        with dspy.context(callbacks=[]):
            parsed = self.adapter.parse(self.signature, reply.replace(BREAK, ""))
        return {name: parsed[asked] for asked, name in self._names.items()}

    def _slot(self, name: str, opening: str, close: str) -> Slot:
        """Only a number, a choice, a date and tool calls are written as RRS's grammars have them."""
        field = self.signature.output_fields[name]
        if field.annotation is dspy.ToolCalls:
            return Slot(opening, close, schema=self._calls)
        output = output_for(name, field)
        if output.pattern and not output.is_optional:
            return Place(output, opening, close).slot
        return Slot(opening, close)

    def _is_text(self, name: str) -> bool:
        fields = self.signature.output_fields
        return name in fields and isinstance(output_for(name, fields[name]), Text)


class InTags(Adapted):
    """`dspy.XMLAdapter`, which is DSPy's default."""

    @property
    def lead(self) -> str:  # type: ignore[override]
        return f"<{next(iter(self._names))}>\n"

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        slots = tuple(self._slot(name, f"<{name}>", f"</{name}>") for name in self._names)
        may_close_itself = any(output_for(*item).is_optional for item in self.signature.output_fields.items())
        if may_close_itself or not any(slot.pattern or slot.schema for slot in slots):
            return ()
        return slots

    def ends_of(self, name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return (f"</{name}>",), tuple(f"\n<{other}>" for other in self._names if other != name)

    def span(self, reply: str, name: str) -> Span | None:
        if not self._is_text(name):
            return None
        return _between(reply, f"<{name}>", f"</{name}>")

    def _parsed(self, reply: str) -> Values:
        """Asked for some outputs, a model may write them all."""
        if not self._standing:
            return super()._parsed(reply)
        spans = [(name, _between(reply, f"<{name}>", f"</{name}>")) for name in self._names]
        asked = [f"<{name}>{reply[span.start : span.end]}</{name}>" for name, span in spans if span and span.is_closed]
        return super()._parsed("\n".join(asked) if len(asked) == len(spans) else reply)


class UnderHeaders(Adapted):
    """`dspy.ChatAdapter`."""

    @property
    def lead(self) -> str:  # type: ignore[override]
        return f"{_header(next(iter(self._names)))}\n"

    @cached_property
    def slots(self) -> tuple[Slot, ...]:
        """Only the last output has a close of its own."""
        *_, name = self._names
        slot = self._slot(name, _header(name), _COMPLETED)
        return (slot,) if slot.pattern or slot.schema else ()

    def ends_of(self, name: str) -> tuple[tuple[str, ...], tuple[str, ...]]:
        return (), (_HEADER,)

    def span(self, reply: str, name: str) -> Span | None:
        if not self._is_text(name):
            return None
        return _between(reply, _header(name), _HEADER)


def in_text(adapter: dspy.Adapter, lm: dspy.BaseLM) -> dspy.ChatAdapter:
    """An adapter that has every output in the reply's text, as a transcript does. It keeps the prompt where it can."""
    if not isinstance(adapter, dspy.ChatAdapter):
        adapter = dspy.XMLAdapter()
    plain = copy.copy(adapter)
    plain.callbacks = []
    plain.native_response_types = []
    if lm.supports_function_calling:
        plain.use_native_function_calling = False
    return plain


def _header(name: str) -> str:
    return f"{_HEADER}{name} ## ]]"


def _between(reply: str, opening: str, close: str) -> Span | None:
    if opening not in reply:
        return None
    start = reply.index(opening) + len(opening)
    end = reply.find(close, start)
    if end < 0:
        return Span(start, len(reply), is_closed=False)
    return Span(start, end, is_closed=True)
