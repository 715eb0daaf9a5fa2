"""The append-only transcript, and the record of each request that grew it."""

import json
import math
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any, Literal, TypeVar

from rrs_program.thoughts import END_THINK as END_THINK
from rrs_program.thoughts import THINK as THINK
from rrs_program.thoughts import end_of_thought

T = TypeVar("T")
# Placed inside a control token that is only quoted, so that no tokenizer reads it as one. It is invisible, and
# engines that take token ids drop it and cut the text there instead.
BREAK = "\u2060\u2060"
# A bracket is inert unless a link's target follows it, and the intervals read better with theirs bare.
_MARKDOWN = re.compile(r"[\\`*_<>|~&$]|(?<=\])[(\[:]|^#(?=[# ])|(?<=\w):(?=//)|(?<=www)\.")
_TITLES = {
    "initial": "Draft",
    "critique": "Critique",
    "revise": "Revision",
    "program": "Program",
    "rewind": "Rewind",
    "repair": "Repair",
    "probe": "Probe",
    "pick": "Choice of rules",
    "call": "Other call",
}


@dataclass(frozen=True)
class Message:
    role: Literal["system", "user", "assistant", "tool"]
    text: str
    thinking: str = ""
    marker: str = ""
    """What announces it after the opening, such as `[CRITIQUE]`."""
    media: Mapping[str, Any] = field(default_factory=dict, compare=False)
    """Its images, sounds and files, by the mark that stands for each in the text."""


@dataclass(frozen=True, repr=False)
class Transcript:
    """All that has been said on one path, in no model's tokens. Growing it makes a new one, so forks share it."""

    opening: tuple[Message, ...] = ()
    """The system message, any demonstrations, and the problem."""
    messages: tuple[Message, ...] = ()
    """The replies since, and the cues between them."""
    inline: bool = False
    """Whether a cue continues the model's own reply, where the engine allows that. Otherwise it is a new turn."""
    reopen_thinking: bool = False
    think: bool = False
    """Whether a hybrid model thinks on this path, though it was connected with its thinking off."""
    prompts: Mapping[str, Any] = field(default_factory=dict)
    """A cache that only `engines` reads: for each model that has written here, the very tokens that it saw."""
    drafted_by: str = ""
    """The LM that wrote the first reply, if it was asked through a DSPy adapter and so left no tokens here."""

    @property
    def media(self) -> dict[str, Any]:
        return {mark: part for message in self.opening for mark, part in message.media.items()}

    def plus(self, message: Message) -> "Transcript":
        return replace(self, messages=(*self.messages, message))

    def __repr__(self) -> str:
        return f"Transcript({len(self.opening) + len(self.messages)} messages)"


@dataclass(frozen=True)
class Step:
    """One request to the model."""

    phase: str
    """`initial`, `critique`, `revise`, `program`, `rewind`, `repair`, `probe` or `pick`.

    In a run, also `call`, for a user's other predictors.
    """
    cue: str
    """The text that RRS added to the transcript for this request."""
    text: str
    """The text that the model generated, with its thinking."""
    prompt_tokens: int
    cached_tokens: int | None
    """The prompt tokens that the engine found cached, by its own count; None if it gives no count."""
    completion_tokens: int
    finish_reason: str
    """`stop`, `length`, `loop` (it repeated itself), `halted` (at a broken rule), `aborted` (not needed) or
    `content_filter` (its provider stopped it).
    """
    forced: bool = False
    """Whether this is the short request that forces an answer out of the step before."""
    fork: int = 0
    round: int = 0
    reusable_tokens: int = 0
    """The prompt tokens that an earlier request had already computed."""
    key: str = ""
    """Identifies the request, so that methods which send the same one can share its reply."""
    model: str = ""
    """The LM that was asked, under the name that DSPy counts its usage by."""
    cost: float | None = None
    """In US dollars, at that LM's prices, even if the reply was stored or cached. None if they are unknown."""

    @property
    def title(self) -> str:
        return title(self.phase, self.fork, self.round) + (", forced" if self.forced else "")


def total_cost(costs: Iterable[float | None]) -> float | None:
    """None if any is unknown."""
    costs = list(costs)
    if None in costs:
        return None
    return math.fsum(filter(None, costs))


def title(phase: str, fork: int = 0, round: int = 0) -> str:
    name = _TITLES[phase]
    if round:
        name += f", round {round + 1}"
    if fork:
        name += f", fork {fork + 1}"
    return name


def evolve(value: T, **changes: Any) -> T:
    """As `dataclasses.replace`, without its checks, which are slow beside the 60 copies that a cycle makes."""
    new = object.__new__(type(value))
    vars(new).update(vars(value), **changes)
    return new


def recast(value: object, kind: type[T], **changes: Any) -> T:
    """As `evolve`, into another class."""
    new = object.__new__(kind)
    vars(new).update(vars(value), **changes)
    return new


def alternating(messages: Iterable[Message]) -> tuple[Message, ...]:
    """Neighbours in one role become one turn, since many chat templates refuse two in a row."""
    turns = []
    for role, neighbours in groupby(messages, lambda message: message.role):
        run = list(neighbours)
        media = {mark: part for message in run for mark, part in message.media.items()}
        turns.append(Message(role, "\n\n".join(message.text for message in run), media=media))
    return tuple(turns)


def begun_length(text: str, marks: Iterable[str]) -> int:
    """How many of a growing text's last characters may yet turn out to start one of these."""
    sizes = (size for mark in marks for size in range(1, len(mark)) if text.endswith(mark[:size]))
    return max(sizes, default=0)


def split_thought(text: str, in_thought: bool = False) -> tuple[str, str, bool]:
    """Split generated text into its thinking and its reply, and say whether it ends inside the thought."""
    is_opened = in_thought or text.lstrip().startswith(THINK)
    end = end_of_thought(text, is_opened) if END_THINK in text else None
    if end is not None:
        return text[:end].lstrip().removeprefix(THINK), text[end + len(END_THINK) :], False
    if is_opened:
        return text.lstrip().removeprefix(THINK), "", True
    return "", text, False


def as_text(answer: Any) -> str | None:
    """An answer of any type as text. For `dspy.Code` that is the program, which its own `str` is not."""
    return None if answer is None else str(getattr(answer, "code", answer))


def text_or_json(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def inputs_text(inputs: Mapping[str, Any]) -> str:
    """A problem's inputs, in JSON's types, to be read by people. A lone one needs no name."""
    texts = {name: text_or_json(value) for name, value in inputs.items() if value is not None}
    if len(inputs) == 1:
        return "".join(texts.values())
    return "\n\n".join(f"{name}: {text}" for name, text in texts.items())


def as_markdown(text: str) -> str:
    """So that it reads as it stands."""
    return _MARKDOWN.sub(r"\\\g<0>", text)


def excerpt(text: str, limit: int = 1500) -> str:
    """The start and the end of a long text."""
    if len(text) <= limit:
        return text
    return f"{text[: limit // 3]}\n[... {len(text) - limit} characters left out ...]\n{text[limit // 3 - limit :]}"
