"""The turns before the draft: demonstrations, a `dspy.History` input, and the problem."""

from collections.abc import Iterator
from typing import Any

import dspy

from rrs_program.tasks import Format, Task, Values
from rrs_program.tasks.inputs import holds_media, input_text
from rrs_program.transcript import Message

_INCOMPLETE = "This is only an example, and some of its inputs or outputs are left out."


def asking(task: Task, inputs: Values, *parts: str) -> Message:
    """The user's turn for these inputs, without their history."""
    media: dict[str, Any] = {}
    problem = task.problem({name: value for name, value in inputs.items() if name != task.history_input}, media)
    return Message("user", "\n\n".join(filter(None, (problem, *parts))), media=media)


def demonstrated(task: Task, demo: Any, ask: str, form: Format) -> list[Message]:
    if demo.get("draft") and demo.get("problem"):  # Bootstrapped from a trace.
        return [Message("user", f"{demo['problem']}\n\n{ask}".rstrip()), Message("assistant", demo["draft"])]
    inputs = {name: demo[name] for name in task.inputs if name in demo}  # Labelled by the user.
    outputs = {name: demo[name] for name in task.outputs if name in demo}
    outputs = {name: value for name, value in outputs.items() if value is not None or task.may_be_null(name)}
    if not inputs or not outputs:
        return []
    is_whole = all(name in inputs or name in outputs or name == task.history_input for name in task.signature.fields)
    question = asking(task, inputs, "" if is_whole else _INCOMPLETE, ask)
    return [*earlier_turns(task, inputs, ask, form), question, Message("assistant", form.write(outputs))]


def earlier_turns(task: Task, inputs: Values, ask: str, form: Format) -> Iterator[Message]:
    """The history, with each question as it was asked then, and each answer in the form that is asked for."""
    for message in task.history(inputs):
        if message.keys().isdisjoint(task.signature.fields):
            yield _foreign(message)
            continue
        if any(message.get(name) is not None for name in task.inputs):
            yield asking(task, task.defaults() | message, ask)
        given = {name: message[name] for name in task.outputs if message.get(name) is not None}
        if given:
            yield Message("assistant", form.write(given))


def _foreign(message: Values) -> Message:
    """A message with none of the signature's fields: a chat API's, or another signature's."""
    if message.get("role") in ("user", "assistant") and isinstance(message.get("content"), str):
        return Message(message["role"], message["content"])
    media: dict[str, Any] = {}
    lines = []
    for name, value in message.items():
        text = input_text(name, dspy.InputField(), value, media) if holds_media(value) else value
        lines.append(f"{name}: {text}")
    return Message("user", "\n\n".join(lines), media=media)
