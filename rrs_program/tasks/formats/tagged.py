"""Any outputs, each between tags of its name."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any

from rrs_program.answers.extract import extract_answer
from rrs_program.tasks.formats import tags
from rrs_program.tasks.formats.base import INVALID, Format, Place, Span, Values, errors_in
from rrs_program.tasks.outputs import Output, Structure, Text, Verbatim, exact_json
from rrs_program.tasks.outputs.text import ANSWER_NAMES
from rrs_program.transcript import BREAK

Texts = dict[str, str | None]


class Tagged(Format):
    may_be_long = True
    suffers_from_rewriting = True
    verdict_request = (
        "Judge only the values of the outputs, not the reasoning or the format. "
        'End with the line "Verdict: correct" if they stand, '
        'or "Verdict: incorrect" only if you can give a better value.'
    )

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
            output = place.output
            what = output.description
            if what == output.limits:  # Nothing says what it is.
                what = "; ".join(filter(None, (f"the full text of the {output.name.replace('_', ' ')}", what)))
            lines.append(f"Between {place.opening} and {place.close}, write {what}")
        return "\n".join(lines)

    @cached_property
    def legend(self) -> str:
        """Told of several outputs only after the inputs, a small model gives values that contradict each other."""
        if len(self.places) == 1:
            return ""
        lines = ["Your outputs are:"]
        for number, output in enumerate(self.outputs.values(), 1):
            lines.append(f"{number}. {_entry(output)}")
        return "\n".join(lines)

    @property
    def request_after_legend(self) -> str:
        if not self.legend:
            return self.request
        pairs = ", then ".join(f"{place.opening} and {place.close}" for place in self.places)
        return f"Keep any reasoning short, and end with each output between its tags: {pairs}."

    @property
    def reminder(self) -> str:
        if self.bare:  # The draft may have had no tags.
            return f"Write the final answer in full, between {self.places[0].opening} and {self.close}."
        openings = ", ".join(place.opening for place in self.places)
        return f"Write the final answer with the same tags as before: {openings}"

    @property
    def reminder_after_verdict(self) -> str:
        """Told only that something is incorrect, a small model flips a sound label."""
        return f"{self.legend}\nChange only a value that the review has shown to be wrong. {self.reminder}".lstrip()

    @property
    def brief_lead(self) -> str:
        return f"Final answer, in as few words as possible:\n{self.places[0].opening}"

    def read(self, reply: str, cut_off: bool = False) -> Values | None:
        texts = self._texts(reply) or self._in_a_box(reply, cut_off)
        if cut_off and len(texts) < len(self.outputs):  # An optional output may have been about to come.
            return None
        return self._typed(texts)

    def read_tags(self, reply: str) -> Values | None:
        """As `read`, without a look for a box."""
        return self._typed(self._texts(reply))

    def errors(self, reply: str) -> list[str]:
        return [error for output, text in self._given(reply) for error in errors_in(output, text)]

    def sound_parts(self, reply: str) -> dict[str, str]:
        """As the model wrote them. Written anew, a value would pass its validators twice."""
        parts = {}
        for output, text in self._given(reply):
            if not errors_in(output, text):
                parts[output.name] = self._spelt(output, str(text)) if isinstance(text, Verbatim) else text
        return parts

    def unfinished(self, reply: str) -> str | None:
        if self.places[0].opening not in reply or self.read(reply, cut_off=True) is not None:
            return None
        return tags.unfinished_text(reply, self.outputs)

    def span(self, reply: str, name: str) -> Span | None:
        opening = f"<{name}>"
        if not isinstance(self.outputs.get(name), Text) or opening not in reply:
            return None
        start = reply.rindex(opening) + len(opening)
        ends = [f"</{name}>", *(f"\n<{other}>" for other in self.outputs)]
        end = min((reply.index(mark, start) for mark in ends if mark in reply[start:]), default=None)
        if end is None:
            return Span(start, len(reply), is_closed=False)
        return Span(start, end, is_closed=True)

    def untyped(self, reply: str) -> Values:
        values = {}
        for output, text in self._given(reply):
            try:
                values[output.name] = output.read(text)
            except INVALID:
                with suppress(*INVALID):
                    values[output.name] = exact_json.load(text.strip())
        return values

    def write(self, values: Values) -> str:
        given = [place for place in self.places if place.output.name in values]
        return "\n".join(
            place.opening + self._spelt(place.output, values[place.output.name]) + place.close for place in given
        )

    def _texts(self, reply: str) -> Texts:
        reply = reply.replace(BREAK, "")
        return tags.texts_in(reply, self.outputs) or self._in_json(reply)

    def _given(self, reply: str) -> Iterator[tuple[Output, str]]:
        texts = self._texts(reply)
        for name, output in self.outputs.items():
            text = texts.get(name)
            if text and text.strip():
                yield output, text

    def _in_json(self, reply: str) -> Texts:
        """Many models end on JSON, whatever was asked for: an object with the outputs' names, or a lone output."""
        reply = reply.rstrip()
        _, fence, block = reply.removesuffix("```").rpartition("```json")
        ends_on_block = bool(fence) and reply.endswith("```") and "```" not in block
        text = block if ends_on_block else reply.removesuffix("```")[reply.find("{") :]
        first = self.places[0].output
        try:
            data = exact_json.load(text)
            if isinstance(data, dict) and data.keys() & self.outputs.keys():
                return {name: output.text_for(data[name]) for name, output in self.outputs.items() if name in data}
        except INVALID:
            return {}
        is_lone_structure = len(self.outputs) == 1 and isinstance(first, Structure)
        return {first.name: text} if ends_on_block and is_lone_structure else {}

    def _in_a_box(self, reply: str, cut_off: bool) -> Texts:
        """Reasoning models box a short answer, even unasked."""
        first, opening, _ = self.places[0]
        if len(self.outputs) > 1 or opening in reply or not (first.pattern or first.name in ANSWER_NAMES):
            return {}
        answer = extract_answer(reply, cut_off=cut_off, prose=False)
        if answer is None:
            return {}
        return {first.name: f"\\boxed{{{answer}}}" if isinstance(first, Text) else answer}

    def _typed(self, found: Texts) -> Values | None:
        texts = {name: text for name, text in found.items() if text is not None}
        required = [output for output in self.outputs.values() if not output.is_optional]
        if not texts or len(texts) < len(found) or any(output.name not in texts for output in required):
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


def _entry(output: Output) -> str:
    if "\n" in output.shape:  # Its parts follow on further lines.
        return f"`{output.name}`: {output.description}"
    kind = "; ".join(filter(None, (output.shape or "text", output.limits)))
    if not output.purpose:
        return f"`{output.name}` ({kind})"
    return f"`{output.name}` ({kind}): {output.purpose}"
