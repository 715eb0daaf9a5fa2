"""A model's own chat template and tokenizer, as far as a growing transcript needs them."""

import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Any

from jinja2 import TemplateError

from rrs_program.errors import EngineError, InputError
from rrs_program.transcript import BREAK, END_THINK, THINK, Turn, pack, unpack

_USUAL_CONTROLS = re.compile(r"</?think>|<[|｜][^\s<>|｜]{1,40}[|｜]>|<(?:start|end)_of_turn>|\[/?INST\]")


def quote(text: str, controls: re.Pattern[str] = _USUAL_CONTROLS) -> str:
    """Keep control tokens in a user's text from acting as such."""
    return controls.sub(lambda match: match[0][0] + BREAK + match[0][1:], text)


class Template:
    """Renders the opening once, and gives the glue for later turns.

    Earlier turns are never rendered again, because reasoning models' templates strip their thinking.
    """

    def __init__(self, tokenizer: Any, adds_bos: bool = False):
        if not tokenizer.chat_template:
            raise EngineError(f"{tokenizer.name_or_path} has no chat template: use a chat or reasoning model")
        self.tokenizer, self._adds_bos = tokenizer, adds_bos
        added = tokenizer.added_tokens_decoder
        controls = {t.content for t in added.values() if len(t.content) > 1 and (t.special or t.content[0] in "<[")}
        self._controls = re.compile("|".join(map(re.escape, sorted(controls | {THINK, END_THINK}, key=len)[::-1])))
        self._end_think = next((i for i, token in added.items() if token.content == END_THINK), None)
        self.encode = lru_cache(maxsize=256)(self._encode)  # Every cycle inserts the same few cues.

    @classmethod
    def load(cls, name: str, chat_template: str | None = None) -> "Template":
        from transformers import AutoTokenizer
        from transformers.models.auto.tokenization_auto import get_tokenizer_config

        try:
            tokenizer = AutoTokenizer.from_pretrained(name)
        except (OSError, ValueError) as error:
            raise EngineError(
                f"cannot load the model {name!r}: it is neither a model's folder nor a Hugging Face model that can be "
                f"reached from here ({str(error).strip().splitlines()[0]})"
            ) from error
        tokenizer.chat_template = chat_template or tokenizer.chat_template
        _obey_tokenizer_file(tokenizer, name)
        # transformers 5 passes over `add_bos_token`, and servers still obey it.
        return cls(tokenizer, bool(get_tokenizer_config(name).get("add_bos_token")))

    def quote(self, text: str) -> str:
        return quote(text, self._controls)

    def render(self, turns: Sequence[Turn]) -> str:
        """The turns, followed by the start of the assistant's."""
        messages = [{"role": role, "content": self.quote(text)} for role, text in turns]
        try:
            return str(self.tokenizer.apply_chat_template(messages, tokenize=False, add_generation_prompt=True))
        except TemplateError as error:
            raise InputError(f"the model's chat template refuses these messages: {error}") from error

    def _encode(self, text: str) -> bytes:
        # The template already holds BOS where the model wants one.
        pieces = (self.tokenizer.encode(piece, add_special_tokens=False, verbose=False) for piece in text.split(BREAK))
        return b"".join(map(pack, pieces))

    def decode(self, ids: Sequence[int]) -> str:
        return str(self.tokenizer.decode(ids, skip_special_tokens=False, clean_up_tokenization_spaces=False))

    def mark_quoted_tags(self, text: str, packed: bytes) -> str:
        """Where a model has a token for `</think>`, the tag spelt out in other tokens is only a quotation."""
        if self._end_think is None or END_THINK not in text:
            return text
        real = packed.count(pack([self._end_think]))
        if not packed or real == text.count(END_THINK):
            return text
        ids = unpack(packed)
        cut = ids.index(self._end_think) if self._end_think in ids else len(ids)
        return text.replace(END_THINK, quote(END_THINK), self.decode(ids[:cut]).count(END_THINK))

    @cached_property
    def glue(self) -> tuple[str, str]:
        """What ends a reply and opens a user's turn; what ends that and opens the next reply, short of any thinking."""
        text = self.render([Turn("user", "RRS-1"), Turn("assistant", "RRS-2"), Turn("user", "RRS-3")])
        before, after = text.partition("RRS-2")[2].split("RRS-3")
        return before, after.partition(THINK)[0]

    @cached_property
    def opens_thought(self) -> bool:
        """Whether the prompt itself opens the thinking, so that the model writes no `<think>`."""
        return self.render([Turn("user", "RRS")]).rstrip().endswith(THINK)

    @property
    def can_think(self) -> bool:
        return self.opens_thought or END_THINK in str(self.tokenizer.chat_template)

    def for_text_server(self, text: str) -> str:
        """The text for a server that tokenises it, and so adds the tokenizer's own BOS."""
        return text.removeprefix(self._added_bos)

    @cached_property
    def _added_bos(self) -> str:
        adds = self._adds_bos or self.tokenizer.encode("RRS")[0] == self.tokenizer.bos_token_id
        return str(self.tokenizer.bos_token) if adds else ""


def _obey_tokenizer_file(tokenizer: Any, name: str) -> None:
    """transformers 5 rebuilds a tokenizer from the class that its config names, which for some models is the wrong one.

    Their `tokenizer.json` is right, and SGLang goes back to it too.
    """
    from tokenizers import Tokenizer
    from transformers.utils import cached_file

    path = cached_file(name, "tokenizer.json", _raise_exceptions_for_missing_entries=False)
    if path and (backend := getattr(tokenizer, "backend_tokenizer", None)):
        published = Tokenizer.from_file(path)
        if published.pre_tokenizer and type(published.pre_tokenizer) is not type(backend.pre_tokenizer):
            for part in ("pre_tokenizer", "decoder", "normalizer"):
                setattr(backend, part, getattr(published, part))
