"""DSPy's messages as a transcript holds them: text, in which a short mark stands for each image, sound or file."""

import json
import re
from collections.abc import Iterable, Mapping
from hashlib import blake2b
from typing import Any

from dspy import lm15
from pydantic_core import to_json

from rrs_program.transcript import Message

Media = dict[str, Any]
"""DSPy's parts, by the mark that stands for each."""
_WORDS = ("text", "thinking", "refusal", "citation", "tool_call")


def message_of(message: lm15.Message) -> Message:
    """Tool calls and their results are spelt as DSPy's default adapter asks for them."""
    media: Media = {}
    texts = [marked([part for part in message.parts if part.type not in ("tool_call", "tool_result")], media)]
    calls = [{"name": part.name, "args": part.input} for part in message.parts if part.type == "tool_call"]
    if calls:
        texts.append(_tagged("tool_calls", json.dumps({"tool_calls": calls}, ensure_ascii=False)))
    for part in message.parts:
        if part.type == "tool_result":
            outcome = "failed" if part.is_error else "returned"
            texts.append(_tagged("tool_result", f"{part.name or 'The tool'} {outcome}:\n{marked(part.content, media)}"))
    text = "\n\n".join(filter(None, texts))
    if message.role == "assistant":
        return Message("assistant", text, media=media)
    return Message("system" if message.role == "developer" else "user", text, media=media)


def marked(parts: Iterable[Any], media: Media) -> str:
    """Their text. What is no text is added to `media`."""
    texts = []
    for part in parts:
        if part.type == "text":
            texts.append(part.text)
        elif part.type not in _WORDS:
            digest = blake2b(to_json(part, fallback=str, bytes_mode="hex"), digest_size=8).hexdigest()
            mark = f"[{part.type} {digest}]"
            media[mark] = part
            texts.append(mark)
    return "".join(texts)


def parts_of(text: str, media: Mapping[str, Any]) -> tuple[Any, ...]:
    """The inverse of `marked`. Only the marks of `media` count, so no text can bring in anything else."""
    if not media:
        return (lm15.TextPart(text),)
    pieces = re.split(f"({'|'.join(map(re.escape, media))})", text)
    return tuple(media.get(piece) or lm15.TextPart(piece) for piece in pieces if piece) or (lm15.TextPart(""),)


def has_media(request: lm15.Request) -> bool:
    parts = [part for message in request.messages for part in message.parts]
    parts += [inner for part in parts if part.type == "tool_result" for inner in part.content]
    return any(part.type not in (*_WORDS, "tool_result") for part in parts)


def _tagged(name: str, text: str) -> str:
    return f"<{name}>\n{text}\n</{name}>"
