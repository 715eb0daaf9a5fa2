"""A chat as a task. The output is a whole reply, and its answer is what the reply concludes, if it concludes one."""

from typing import Any

import dspy
from pydantic.fields import FieldInfo

from rrs_program.answers.maths.equivalence import equivalent
from rrs_program.api.formats import Concluded, Json, Prose, WithTools
from rrs_program.api.request import ChatRequest
from rrs_program.api.toolset import Toolset
from rrs_program.engines.messages import Media
from rrs_program.tasks import Format, Task, Values
from rrs_program.transcript import evolve

_WHOLE_REPLY = dspy.Signature("message -> reply")


class Chat(Task):
    usual_signature = dspy.Signature(
        {"history": (dspy.History, dspy.InputField())} | dspy.Signature("message -> answer").fields
    )
    has_free_text = False
    media: Media | None = None
    """What the marks in a request's messages stand for."""

    def choose_format(self) -> Format:
        return Prose()

    @property
    def answer_fields(self) -> dict[str, FieldInfo]:
        return _WHOLE_REPLY.output_fields

    def shown(self, values: Values) -> str:
        return str(values["reply"])

    def revalidated(self, values: Values) -> Values | None:
        return self.format.read(values["reply"], values.get("cut_off", False))

    def asked_by(self, request: ChatRequest) -> "Chat":
        form = self.format if request.wanted_schema is None else Json(request.wanted_schema)
        if request.callable_tools:
            form = WithTools(form, Toolset(request))
        return evolve(self, format=form, media=request.conversation.media)

    def problem(self, inputs: Values, media: Media | None = None) -> str:
        if media is not None:
            media.update(self.media or {})
        return str(inputs["message"])

    def same(self, one: Any, other: Any) -> bool:
        if not (isinstance(one, Concluded) and isinstance(other, Concluded)):
            return bool(one == other)
        earlier_parts = map(equivalent, reversed(one.boxes[:-1]), reversed(other.boxes[:-1]))
        return equivalent(one, other) and all(earlier_parts)


def wants_json(form: Format) -> bool:
    return isinstance(form.otherwise if isinstance(form, WithTools) else form, Json)
