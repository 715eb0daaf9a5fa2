"""A model's own chat template and tokenizer, as far as a growing transcript needs them."""

import re
import secrets
from array import array
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from contextvars import ContextVar
from datetime import datetime
from functools import cached_property, lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from jinja2 import Environment, TemplateError

from rrs_program.engines.templates import dialects
from rrs_program.engines.templates.tokenizers import load_tokenizer
from rrs_program.errors import EngineError, InputError
from rrs_program.transcript import BREAK, END_THINK, THINK

_USUAL_CONTROLS = re.compile(r"</?think>|<[|｜][^\s<>|｜]{1,40}[|｜]>|<(?:start|end)_of_turn>|\[/?(?:INST|THINK)\]")
_OWN = "".join(secrets.choice("\u2061\u2062\u2063\u2064") for _ in range(32))
"""Invisible, and no text from outside can know it."""
SWITCHES = ("enable_thinking", "thinking")
"""The variables by which hybrid models' templates turn thinking on and off."""
TEMPLATE_ARGS = "chat_template_kwargs"
"""The field in which the chat routes of SGLang, vLLM and llama.cpp take a template's variables."""
_OURS = ("messages", "add_generation_prompt", "rrs_now")
_CLOCK = re.compile(r"""strftime_now\(\s*(["'])([^"'\\]*)\1\s*\)""")

NOW: ContextVar[datetime | None] = ContextVar("rrs_now", default=None)
"""The time that templates are told. A run fixes it, since a prompt that holds the date would change at midnight."""


class Turn(NamedTuple):
    role: str
    text: str


class Glue(NamedTuple):
    before: str
    """Ends a reply, and opens a user's turn."""
    after: str
    """Ends that turn and opens the next reply, short of any thinking."""
    no_thought: str
    """The empty thought with which the template opens a reply while thinking is off."""


def pack(ids: Iterable[int]) -> bytes:
    """Token ids as bytes, which DSPy's request checks, hashing and joining handle in one step, not one an id."""
    return array("I", ids).tobytes()


def unpack(packed: bytes) -> list[int]:
    return array("I", packed).tolist()


def quote(text: str, controls: re.Pattern[str] = _USUAL_CONTROLS) -> str:
    """Keep control tokens in a user's text from acting as such."""
    return controls.sub(lambda match: match[0][0] + BREAK + match[0][1:], text).replace(_OWN, "")


def as_control(tag: str) -> str:
    """For a tag that RRS itself puts into a message. If the model has a token for it, it gets that token."""
    return tag[0] + _OWN + tag[1:]


class Template:
    """Renders the opening once, and gives the glue for later turns.

    Earlier turns are never rendered again, because reasoning models' templates strip their thinking. Its texts mark
    thinking with `<think>` whatever the model's dialect, which only `encode` and `for_text_server` write.
    """

    def __init__(
        self,
        tokenizer: Any,
        adds_bos: bool = False,
        thinking: bool | None = None,
        template_args: Mapping[str, Any] | None = None,
    ):
        if not tokenizer.chat_template:
            raise EngineError(f"{tokenizer.name_or_path} has no chat template: use a chat or reasoning model")
        self.tokenizer, self._adds_bos = tokenizer, adds_bos
        added = tokenizer.added_tokens_decoder
        controls = {t.content for t in added.values() if len(t.content) > 1 and (t.special or t.content[0] in "<[")}
        source = tokenizer.get_chat_template()
        self.dialect = dialects.of_model(source, controls)
        controls |= {THINK, END_THINK, *self.dialect.tokens}
        self._controls = re.compile("|".join(map(re.escape, sorted(controls, key=len)[::-1])))
        if not hasattr(tokenizer, "vocab_size"):  # Then the template may not show every one.
            self._controls = re.compile(f"{self._controls.pattern}|{_USUAL_CONTROLS.pattern}")
        self._end_think = next((i for i, token in added.items() if token.content == self.dialect.closes), None)
        self._encode_cue = lru_cache(maxsize=256)(self._encode)  # Every cycle inserts the same few.
        self._piece = lru_cache(maxsize=None)(lambda token: self.decode([token]))
        self.digest = blake2b(source.encode(), digest_size=8).hexdigest()
        self.date_formats = [match[2] for match in _CLOCK.finditer(source)]
        """The formats in which the template prints the time."""
        # transformers hands a template no function of ours, so its calls to the clock become look-ups.
        self._source = _CLOCK.sub(r"rrs_now[\1\2\1]", source)
        self.glue, self._check_system = lru_cache(self._glue), lru_cache(self._refuse_overriding_system)
        self._wants_parts = False
        with suppress(InputError):  # Some vision models' templates show nothing of a message that is a plain text.
            self._wants_parts = "RRS-1" not in self._render([Turn("user", "RRS-1")], {})
        self.args = self._checked(dict(template_args or {}), thinking)
        """The template's variables, the thinking switch among them."""

    @classmethod
    def load(cls, name: str, chat_template: str | None = None, **options: Any) -> "Template":
        tokenizer, adds_bos = load_tokenizer(name, chat_template)
        return cls(tokenizer, adds_bos, **options)

    def quote(self, text: str) -> str:
        return quote(text, self._controls)

    def render(self, turns: Sequence[Turn]) -> str:
        """The turns, followed by the start of the assistant's."""
        if turns[0].role == "system" and not self._shows_system:
            turns = _without_system(turns)
        return self._render(turns, self.args)

    def open(self, turns: Sequence[Turn]) -> str:
        """As `render`, for the start of a cycle: a system message that overrides the thinking switch is refused."""
        if turns[0].role == "system" and self._shows_system:
            self._check_system(turns[0].text)
        return self.render(turns)

    def _render(self, turns: Sequence[Turn], args: dict[str, Any], now: datetime | None = None) -> str:
        messages = [{"role": role, "content": self._content(self.quote(text))} for role, text in turns]
        now = now or NOW.get() or datetime.now()
        args = args | {
            "chat_template": self._source,
            "rrs_now": {form: now.strftime(form) for form in self.date_formats},
        }
        try:
            text = self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True, **args)
        except TemplateError as error:
            raise InputError(f"the model's chat template refuses these messages: {error}") from error
        return self.dialect.from_model(text)

    def _content(self, text: str) -> Any:
        return [{"type": "text", "text": text}] if self._wants_parts else text

    def _checked(self, args: dict[str, Any], thinking: bool | None) -> dict[str, Any]:
        for name, value in args.items():
            if name in _OURS or not self._reads(name):
                raise InputError(f"the chat template of {self.tokenizer.name_or_path} takes no variable {name!r}")
            if name in SWITCHES and not isinstance(value, bool):
                raise InputError(f"the template argument {name} must be true or false, not {value!r}")
        if thinking is None:
            return args
        switch = next((name for name in SWITCHES if self._switches(name, args)), None)
        if switch is None:
            raise InputError(
                f"thinking cannot be turned {'on' if thinking else 'off'}: "
                f"the chat template of {self.tokenizer.name_or_path} has no switch for it"
            )
        if args.get(switch, thinking) != thinking:
            raise InputError(f"thinking={thinking} contradicts the template argument {switch}={args[switch]!r}")
        return args | {switch: thinking}

    def _reads(self, name: str) -> bool:
        """Whether the template uses a variable before it has given it a value of its own."""
        before, assigned = "", False
        for _, kind, text in Environment().lex(self._source):
            if kind == "name" and text == name and before != ".":
                if before not in ("set", "for"):
                    return True
                assigned = True
            elif kind == "block_end" and assigned:
                return False
            before = before if kind == "whitespace" else text
        return False

    def _switches(self, name: str, args: dict[str, Any], *system: Turn) -> bool:
        turns, now = [*system, Turn("user", "RRS")], datetime.now()
        on, off = (self._render(turns, args | {name: value}, now) for value in (True, False))
        return on != off

    @cached_property
    def _shows_system(self) -> bool:
        """Some templates leave a system message out, and some refuse it."""
        try:
            return "RRS-1" in self._render([Turn("system", "RRS-1"), Turn("user", "RRS-2")], self.args)
        except InputError:
            return False

    def _refuse_overriding_system(self, system: str) -> None:
        for name in self.args.keys() & SWITCHES:
            if not self._switches(name, self.args, Turn("system", system)):
                # SmolLM3 obeys /think and /no_think in the system message, whatever its switch says.
                own, given = (self.render([Turn("system", text), Turn("user", "RRS")]) for text in (system, "RRS"))
                if own.rpartition("RRS")[2] != given.rpartition("RRS")[2]:
                    raise InputError(f"the system message overrides {name}={self.args[name]}: give only one of them")

    def encode(self, text: str) -> bytes:
        return self._encode_cue(text) if len(text) < 4096 else self._encode(text)

    def outgrows(self, text: str, tokens: int) -> bool:
        """Whether a very long text has more than so many tokens. Its beginning is enough to show that."""
        size = 8 * tokens
        while size < len(text):
            if len(self._encode(text[:size])) // 4 > tokens:
                return True
            size *= 4
        return False

    def _encode(self, text: str) -> bytes:
        # The template already holds BOS where the model wants one.
        pieces = self.dialect.to_model(text).split(BREAK)
        return b"".join(pack(self.tokenizer.encode(piece, add_special_tokens=False, verbose=False)) for piece in pieces)

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))

    def pieces(self, ids: Sequence[int]) -> list[str]:
        """The text of each token by itself."""
        return list(map(self._piece, ids))

    @cached_property
    def vocabulary(self) -> list[str]:
        """The text of each ordinary token, by id. Making it takes about a second."""
        controls = self.tokenizer.added_tokens_decoder
        return ["" if token in controls else self.decode([token]) for token in range(len(self.tokenizer))]

    def read(self, text: str, packed: bytes) -> str:
        """What the model wrote. If it has a token that closes its thinking, the same spelt out is only a quotation."""
        closes, token = self.dialect.closes, self._end_think
        if packed and token is not None and closes in text and packed.count(pack([token])) != text.count(closes):
            ids = unpack(packed)
            cut = ids.index(token) if token in ids else len(ids)
            text = text.replace(closes, self.quote(closes), self.decode(ids[:cut]).count(closes))
        return self.dialect.from_model(text)

    def _glue(self, *system: Turn) -> Glue | None:
        """None for a template that takes a single turn."""
        try:
            text = self.render([*system, Turn("user", "RRS-1"), Turn("assistant", "RRS-2"), Turn("user", "RRS-3")])
            before, ending = text.partition("RRS-2")[2].split("RRS-3")
        except ValueError:
            return None
        after, tag, thought = ending.partition(THINK)
        return Glue(before, after, tag + thought if END_THINK in thought else "")

    @cached_property
    def opens_thought(self) -> bool:
        """Whether the prompt itself opens the thinking, so that the model writes no `<think>`."""
        return self.render([Turn("user", "RRS")]).rstrip().endswith(THINK)

    @cached_property
    def can_think(self) -> bool:
        switched_off = self.render([Turn("user", "RRS")]).rstrip().endswith(END_THINK)
        knows = any(mark in str(self.tokenizer.chat_template) for mark in self.dialect.marks[1:])
        return self.opens_thought or (knows and not switched_off)

    @cached_property
    def waits_to_be_asked(self) -> bool:
        """Whether the model could think, but its template's default is not to."""
        unset = not self.can_think and self.args.keys().isdisjoint(SWITCHES)
        return unset and any(self._switches(name, self.args) for name in SWITCHES)

    @cached_property
    def switched_on(self) -> "Template | None":
        """The same template with thinking on, if its switch is set to off."""
        off = {name: True for name in SWITCHES if self.args.get(name) is False}
        return Template(self.tokenizer, self._adds_bos, template_args=self.args | off) if off else None

    def for_text_server(self, text: str, adds_bos: bool | None = None) -> str:
        """The text for a server that tokenises it. By default, that server adds a BOS if the tokenizer does."""
        adds = self._tokenizer_adds_bos if adds_bos is None else adds_bos
        return self.dialect.to_model(text).removeprefix(str(self.tokenizer.bos_token or "") if adds else "")

    @cached_property
    def _tokenizer_adds_bos(self) -> bool:
        return self._adds_bos or self.tokenizer.encode("RRS")[0] == self.tokenizer.bos_token_id


def _without_system(turns: Sequence[Turn]) -> list[Turn]:
    """The system message opens the user's first turn instead."""
    system, *others = turns
    if others and others[0].role == "user":
        return [Turn("user", f"{system.text}\n\n{others[0].text}"), *others[1:]]
    return [Turn("user", system.text), *others]
