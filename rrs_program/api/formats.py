"""What a chat's reply may be: prose, JSON, or beside either of them a call of the client's tools."""

import json
import re
from typing import Any, Self

from pydantic_core import from_json

from rrs_program.answers.extract import all_boxes, extract_answer
from rrs_program.answers.fences import fenced_blocks
from rrs_program.api.calls import read_calls, surely_words
from rrs_program.api.json_text import json_spans
from rrs_program.api.schemas import in_words, schema_of
from rrs_program.api.toolset import Toolset
from rrs_program.engines.constraint import Constraint
from rrs_program.tasks import Format, Values
from rrs_program.tasks.formats import Span
from rrs_program.transcript import BREAK, END_THINK, THINK

_REPLY = 8192  # The most tokens for a forced one.
_MOST_VALUES = 16
_ASIDE = re.compile(r"\{\s*\}|\[\s*\d{0,3}\s*\]")
"""An empty value, or a citation."""


class Concluded(str):
    """An answer that a reply boxes or states, as opposed to a whole reply."""

    boxes: list[str]
    """All that the reply has: an earlier one may answer another part of the question."""

    @classmethod
    def of(cls, reply: str, cut_off: bool) -> Self | None:
        reply = reply.replace(THINK, "").replace(END_THINK, "")  # Here they are only quoted.
        answer = extract_answer(reply, cut_off=cut_off)
        if not answer:
            return None
        concluded = cls(answer)
        concluded.boxes = all_boxes(reply)
        return concluded


class Prose(Format):
    noun, request, lead, reserve = "reply", "", "", _REPLY
    demand = "Give your reply to the user now."

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        reply = reply.replace(BREAK, "").strip()
        if not reply:
            return None
        return {"answer": Concluded.of(reply, cut_off) or reply, "reply": reply, "cut_off": cut_off}

    def span(self, reply: str, name: str) -> Span | None:
        return Span(0, len(reply), is_closed=False)

    def write(self, values: Values) -> str:
        return f"The answer is $\\boxed{{{values['answer']}}}$."


class Json(Format):
    noun, lead, reserve = "reply", "", _REPLY

    def __init__(self, schema: dict[str, Any]):
        self._schema = schema_of(schema, "response_format")
        self.request = f"Reply with nothing but JSON that fits this schema: {self._schema.text}"
        self.constraint = Constraint(schema=self._schema.text)

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        text, faults = self._checked(reply)
        return None if faults else {"answer": json.dumps(json.loads(text), sort_keys=True), "reply": text}

    def errors(self, reply: str) -> list[str]:
        return self._checked(reply)[1]

    def write(self, values: Values) -> str:
        return str(values["answer"])

    def _checked(self, reply: str) -> tuple[str, list[str]]:
        """The first that fits, or else the likeliest with its fault."""
        checked = [(text, self._faults(text)) for text in self._candidates(reply.replace(BREAK, "").strip())]
        return min(checked, key=lambda pair: bool(pair[1]))

    def _candidates(self, reply: str) -> list[str]:
        """Models put JSON in a code fence, or among sentences that have brackets of their own, such as "[1]"."""
        if reply.startswith('"') and not self._faults(reply):
            return [reply]
        openings = {"object": "{", "array": "["}.get(str(self._schema.given.get("type")), "{[")
        spans = [span for span in json_spans(reply) if reply[span.start] in openings]
        standing = [span for span in spans if _stands_alone(reply, span)]
        found = [reply[span] for span in standing or spans]
        found = [text for text in found if not _ASIDE.fullmatch(text)] or found
        blocks = [block.code.strip() for block in fenced_blocks(reply)]
        return found[::-1][:_MOST_VALUES] or blocks[-1:] or [reply]

    def _faults(self, text: str) -> list[str]:
        try:
            value = from_json(text, allow_inf_nan=False)
        except ValueError as error:
            return [f"It is not JSON: {error}."]
        return [in_words(fault) for fault in self._schema.faults(value)[:1]]


class WithTools(Format):
    """Its values have `calls` if the turn is one of calls. They are empty if one of them does not fit.

    Only a first draft `may_call`. A later phase must not set off a tool, nor escape a rule on words by calling one.
    """

    noun, lead, reserve = "reply", "", _REPLY

    def __init__(self, otherwise: Format, tools: Toolset, may_call: bool = False):
        self.otherwise = otherwise
        self.tools = tools
        self._may_call = may_call
        self.constraint = otherwise.constraint
        self.request = tools.request
        if otherwise.request and not tools.is_required:
            self.request = f"{tools.request} If you call no function: {otherwise.request}".lstrip()

    @property
    def legend(self) -> str:
        return self.tools.legend

    @property
    def reminder(self) -> str:
        return self.otherwise.request

    @property
    def demand(self) -> str:
        return self.otherwise.demand

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        words, calls = read_calls(reply, self.tools.schemas)
        if not calls and not self.tools.is_required:
            return self.otherwise.read(reply, cut_off)
        if not self._may_call:
            return None
        calls = list(map(self.tools.respelt, calls))
        if any(map(self.tools.fault, calls)):
            calls = []
        if not self.tools.is_parallel:
            calls = calls[:1]
        answer = json.dumps([call._asdict() for call in calls], ensure_ascii=False)
        return {"answer": answer, "reply": words, "calls": calls, "cut_off": cut_off and not calls}

    def errors(self, reply: str) -> list[str]:
        return self.otherwise.errors(reply)

    def span(self, reply: str, name: str) -> Span | None:
        words = surely_words(reply)
        return self.otherwise.span(words, name) if words and not self.tools.is_required else None

    def write(self, values: Values) -> str:
        return self.otherwise.write(values)


def _stands_alone(reply: str, span: slice) -> bool:
    """Whether it has its lines to itself."""
    before = reply[max(0, span.start - 80) : span.start].rpartition("\n")[2]
    after = reply[span.stop : span.stop + 80].partition("\n")[0]
    return not before.strip() and not after.strip()
