"""Any outputs, each between tags of its name."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

from rrs_program.answers.extract import extract_answer
from rrs_program.tasks.formats import tags
from rrs_program.tasks.formats.base import INVALID, Format, Place, Values, errors_in
from rrs_program.tasks.outputs import Output, Structure, Text, Verbatim, exact_json
from rrs_program.tasks.outputs.text import ANSWER_NAMES
from rrs_program.transcript import BREAK


class Tagged(Format):
    may_be_long = True
    suffers_from_rewriting = True

    def __init__(self, outputs: Sequence[Output]):
        self.outputs = {output.name: output for output in outputs}
        self.places = [Place(output, f"<{output.name}>", f"</{output.name}>") for output in outputs]
        self.lead = f"Final answer:\n{self.places[0].opening}"
        self.close = self.places[-1].close
        self.stop = (self.close,)
        self.reserve = 256 * len(outputs)

    @cached_property
    def is_typed(self) -> bool:  # type: ignore[override]
        return any(output.schema for output in self.outputs.values())

    @cached_property
    def request(self) -> str:  # type: ignore[override]
        """It shows no filled-in form, which a small model would copy as its answer."""
        lines = ["Keep any reasoning short, and end with all of these tags."]
        for place in self.places:
            what = place.output.description or f"the full text of the {place.output.name.replace('_', ' ')}"
            lines.append(f"Between {place.opening} and {place.close}, write {what}")
        return "\n".join(lines)

    @property
    def reminder(self) -> str:
        openings = ", ".join(place.opening for place in self.places)
        return f"Write the final answer with the same tags as before: {openings}"

    @property
    def brief_lead(self) -> str:
        return f"Final answer, in as few words as possible:\n{self.places[0].opening}"

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        return self._typed(self._texts(reply) or self._in_a_box(reply, cut_off))

    def read_tags(self, reply: str) -> Values | None:
        """As `read`, without a look for a box."""
        return self._typed(self._texts(reply))

    def errors(self, reply: str) -> list[str]:
        texts = self._texts(reply)
        errors = []
        for name, output in self.outputs.items():
            if texts.get(name, "").strip():
                errors += errors_in(output, texts[name])
        return errors

    def sound_parts(self, reply: str) -> dict[str, str]:
        parts = {}
        for name, text in self._texts(reply).items():
            output = self.outputs[name]
            if text.strip() and not errors_in(output, text):
                parts[name] = self._spelt(output, output.read(text))
        return parts

    def unfinished(self, reply: str) -> str | None:
        if self.places[0].opening not in reply or self.read(reply) is not None:
            return None
        return tags.unfinished_text(reply, self.outputs)

    def write(self, values: Values) -> str:
        given = [place for place in self.places if place.output.name in values]
        return "\n".join(
            place.opening + self._spelt(place.output, values[place.output.name]) + place.close for place in given
        )

    def _texts(self, reply: str) -> dict[str, str]:
        reply = reply.replace(BREAK, "")
        return tags.texts_in(reply, self.outputs) or self._in_json(reply)

    def _in_json(self, reply: str) -> dict[str, str]:
        """Many models end on JSON, whatever was asked for: an object with the outputs' names, or a lone output."""
        _, fence, block = reply.rstrip().removesuffix("```").rpartition("```json")
        ends_on_block = bool(fence) and reply.rstrip().endswith("```") and "```" not in block
        text = block if ends_on_block else reply[reply.find("{") : reply.rfind("}") + 1]
        first = self.places[0].output
        try:
            data = exact_json.load(text)
            if isinstance(data, dict) and data.keys() & self.outputs.keys():
                return {name: output.text_for(data[name]) for name, output in self.outputs.items() if name in data}
        except INVALID:
            return {}
        is_lone_structure = len(self.outputs) == 1 and isinstance(first, Structure)
        return {first.name: text} if ends_on_block and is_lone_structure else {}

    def _in_a_box(self, reply: str, cut_off: bool) -> dict[str, str]:
        """Reasoning models box a short answer, even unasked."""
        first = self.places[0].output
        if len(self.outputs) > 1 or not (first.pattern or first.name in ANSWER_NAMES):
            return {}
        answer = extract_answer(reply, cut_off=cut_off, prose=False)
        if answer is None:
            return {}
        return {first.name: f"\\boxed{{{answer}}}" if isinstance(first, Text) else answer}

    def _typed(self, texts: dict[str, str]) -> Values | None:
        required = [output for output in self.outputs.values() if not output.is_optional]
        if not texts or any(output.name not in texts for output in required):
            return None
        if required and not any(text.strip() or isinstance(text, Verbatim) for text in texts.values()):
            return None  # An empty form is no answer.
        values: Values = {}
        for name, output in self.outputs.items():
            try:
                values[name] = output.read(texts[name]) if name in texts else output.default
            except INVALID:
                return None
        return values

    def _spelt(self, output: Output, value: Any) -> str:
        """The plainest form that reads back."""
        text = output.spell(value)
        if not isinstance(output, Text) or value is None:
            return text
        for form in (text, f"\n{text}\n"):
            if text.strip() and self._reads_back(output, form, text):
                return form
        return tags.verbatim(text)

    def _reads_back(self, output: Text, form: str, text: str) -> bool:
        if f"<{output.name}" in form or f"</{output.name}" in form or "<![CDATA[" in form:
            return False
        try:
            value = output.read(form)
        except INVALID:
            return False
        return value is not None and output.spell(value) == text
