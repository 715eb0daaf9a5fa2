"""A chat template that came from a server, where no tokenizer is at hand."""

import re
from dataclasses import dataclass
from types import SimpleNamespace
from typing import Any

_MARKUP = re.compile(r"<[|｜/]?[A-Za-z][\w▁|｜]{0,38}>|\[/?[A-Z][A-Z_]{2,30}\]")


@dataclass
class ServedTokenizer:
    """The part of a transformers tokenizer that `Template` uses. It can only estimate how long a text is."""

    name_or_path: str
    chat_template: str
    bos_token: str = ""
    eos_token: str = ""
    hints: str = ""
    """More text that shows the model's special tokens."""
    bos_token_id = None

    @property
    def added_tokens_decoder(self) -> dict[int, Any]:
        """Whatever looks like a special token. They have no ids, and are numbered below zero."""
        found = {*_MARKUP.findall(self.chat_template + self.hints), self.bos_token, self.eos_token}
        return {-n: SimpleNamespace(content=text, special=True) for n, text in enumerate(sorted(found), 1)}

    def get_chat_template(self) -> str:
        return self.chat_template

    def apply_chat_template(self, messages: list[dict[str, str]], tokenize: bool, **variables: Any) -> str:
        from transformers.utils.chat_template_utils import render_jinja_template

        texts, _ = render_jinja_template([messages], bos_token=self.bos_token, eos_token=self.eos_token, **variables)
        return str(texts[0])

    def encode(self, text: str, **_: Any) -> list[int]:
        return [0] * ((len(text) + 3) // 4)

    def decode(self, ids: list[int], **_: Any) -> str:
        return ""
