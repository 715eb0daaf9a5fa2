"""How each family of models marks its thinking.

RRS itself knows only `<think>` and `</think>`. A dialect translates them on the way to a model, and back. To force an
answer, RRS writes the closing.
"""

import re
from dataclasses import dataclass
from functools import cached_property

from rrs_program.transcript import BREAK, END_THINK, THINK, begun_length

_EMPTY = re.compile(rf"{THINK}\s*{END_THINK}")


@dataclass(frozen=True)
class Dialect:
    opens: str
    closes: str
    skips: str = ""
    """What a reply must begin with if no thinking comes before it. Most families need nothing."""
    stripped: tuple[str, ...] = ()
    """Patterns for the opening and the closing, in a recording that has dropped the special tokens."""

    @cached_property
    def marks(self) -> tuple[str, ...]:
        return tuple(filter(None, (self.opens, self.closes, self.skips)))

    @cached_property
    def tokens(self) -> list[str]:
        """The special tokens that its marks are made of."""
        return sorted(set(re.findall(r"<[^<>]+>|\[[^][]+\]", "".join(self.marks))))

    def to_model(self, text: str) -> str:
        if self is PLAIN:
            return text
        text = _EMPTY.sub(self.skips, text) if self.skips else text
        return text.replace(THINK, self.opens).replace(END_THINK, self.closes)

    def from_model(self, text: str) -> str:
        if self is PLAIN:
            return text
        for tag in (THINK, END_THINK):  # To this model they are only words.
            text = text.replace(tag, tag[0] + BREAK + tag[1:])
        text = text.replace(self.opens, THINK).replace(self.closes, END_THINK)
        return text.replace(self.skips, THINK + END_THINK) if self.skips else text

    def settled(self, text: str) -> str:
        """The model's text without a mark that it has only begun."""
        if text.endswith(self.marks):
            return text
        return text[: len(text) - begun_length(text, self.marks)]


PLAIN = Dialect(THINK, END_THINK)
DIALECTS = {
    "<think>": PLAIN,  # DeepSeek, Qwen, SmolLM3, GLM and most others.
    "[THINK]": Dialect("[THINK]", "[/THINK]"),  # Mistral.
    "gpt-oss": Dialect(
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        skips="<|channel|>final<|message|>",
        stripped=(r"\Aanalysis(?=[A-Z])", "assistantfinal"),
    ),
    "Gemma 4": Dialect("<|channel>thought", "<channel|>"),
    "OpenThoughts": Dialect("<|begin_of_thought|>", "<|end_of_thought|>"),
    "<thinking>": Dialect("<thinking>", "</thinking>"),
}


def _any_of(side: int) -> re.Pattern[str]:
    marks = [re.escape(mark) for each in DIALECTS.values() for mark in (each.marks[:1], each.marks[1:])[side]]
    return re.compile("|".join(marks + [each.stripped[side] for each in DIALECTS.values() if each.stripped]))


ANY_OPENING, ANY_CLOSING = _any_of(0), _any_of(1)


def of_model(template: str, tokens: set[str]) -> Dialect:
    """The first that the chat template speaks; or else the first for which the vocabulary has special tokens."""
    spoken = (each for each in DIALECTS.values() if any(mark in template for mark in each.marks))
    known = (each for each in DIALECTS.values() if tokens.issuperset(each.tokens))
    return next(spoken, None) or next(known, PLAIN)


def of_reply(text: str) -> Dialect:
    """For a chat endpoint that leaves the thinking in the reply."""
    start = text.lstrip()
    return next((each for each in DIALECTS.values() if start.startswith((each.opens, each.skips or each.opens))), PLAIN)
