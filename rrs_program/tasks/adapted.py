"""One call of a wrapped predictor as a task. The user's adapter writes the prompt, and reads the replies."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import dspy

from rrs_program.engines.messages import Media, marked, message_of
from rrs_program.signatures import wording
from rrs_program.tasks.formats import Format, Values
from rrs_program.tasks.formats.adapted import Adapted, adapted_format, in_text
from rrs_program.tasks.inputs import without_media
from rrs_program.tasks.task import Task
from rrs_program.tasks.tool_calls import Toolset, tools_input
from rrs_program.tasks.values import plain
from rrs_program.transcript import Message, alternating, evolve, inputs_text


class AdaptedTask(Task):
    format: Adapted

    def __init__(
        self,
        adapter: dspy.Adapter,
        lm: dspy.BaseLM,
        config: dict[str, Any],
        signature: type[dspy.Signature],
        demos: Sequence[Any],
        given: Values,
    ):
        self.signature = signature
        self.inputs = signature.input_fields
        self.outputs = signature.output_fields
        self.instructions = wording(signature)
        self.toolset = Toolset.of(signature, given, config)
        self._adapter = in_text(adapter, lm)
        self._demos = demos
        self._given = given
        self._rendered = self._adapter._call_preprocess(lm, {}, signature, given)
        self.format = adapted_format(self._adapter, self._rendered, self.toolset.schema if self.toolset else "")

    def opening(self, *last_words: str) -> tuple[Message, ...]:
        """The adapter's prompt, with these words in the place of its request for the outputs."""
        *earlier, last = self._prompt
        problem = last.text.removesuffix(self.format.request).rstrip()
        return alternating([*earlier, evolve(last, text="\n\n".join(filter(None, (problem, *last_words))))])

    @cached_property
    def _prompt(self) -> list[Message]:
        with dspy.context(callbacks=[]):
            prompt = self._adapter.format(self._rendered, list(self._demos), dict(self._given))
        system = prompt.system if isinstance(prompt.system, str) else marked(prompt.system or (), {})
        messages = [message_of(message) for message in prompt.messages]
        return [Message("system", system), *messages] if system else messages

    def bind(self, given: Values) -> Values:
        """What rules see. An agent is given its inputs on its first turn only, and later finds them in its history."""
        tools = tools_input(self.signature)
        inputs = {name: given.get(name) for name in self.inputs if name != tools}
        if not self.toolset:
            return inputs
        for event in reversed(self.toolset.events):
            inputs |= {name: event[name] for name in inputs if inputs[name] is None and name in event}
        return inputs

    def problem(self, inputs: Values, media: Media | None = None) -> str:
        return "\n\n".join(filter(None, (self.instructions, without_media(inputs_text(plain(inputs))))))

    def claims(self, values: Values) -> Values:
        """A tool's arguments are the agent's own choice."""
        if not self.toolset or not values:
            return values
        others = {name: value for name, value in values.items() if name != self.toolset.output}
        return others | self.toolset.submitted(values)

    def parts(self, values: Values, paths: Sequence[str]) -> tuple[Format, Values]:
        """An adapter knows only whole outputs. The reasoning is written anew with them."""
        names = {path.partition(".")[0] for path in paths} | set(reasoning_outputs(self.signature))
        standing = {name: value for name, value in values.items() if name not in names}
        return self.format.only(names, values), standing


def reasoning_outputs(signature: type[dspy.Signature]) -> list[str]:
    fields = signature.output_fields
    return [name for name, field in fields.items() if field.annotation is dspy.Reasoning or name == "reasoning"]
