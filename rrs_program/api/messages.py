"""A client's messages, and the conversation that the model sees of them."""

import ipaddress
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from dspy import lm15
from pydantic import BaseModel, ConfigDict, field_validator

from rrs_program.api.calls import ToolCall, spelt_result
from rrs_program.api.json_text import loaded
from rrs_program.engines.messages import Media, marked

_GO_ON = "Go on."
_DATA_URL = re.compile(r"data:(image/[\w.+-]+)(?:;[\w-]+=[\w.-]+)*;base64,")
_PUBLIC_NAME = re.compile(r"(?i)(?:[\w-]+\.)+(?!(?:local|localhost|internal|lan)\.?$)[a-z][a-z0-9-]+\.?")


class Part(BaseModel):
    """Of a request. A field that is not named is ignored, and never goes to the model's server."""

    model_config = ConfigDict(allow_inf_nan=False)


class CalledFunction(Part):
    name: str
    arguments: Any = None


class EarlierCall(Part):
    id: str | None = None
    function: CalledFunction

    @property
    def in_prompt(self) -> str:
        arguments = self.function.arguments or {}
        if isinstance(arguments, str):
            with suppress(ValueError):
                arguments = loaded(arguments)
        return ToolCall(self.function.name, arguments).in_prompt


class Turn(Part):
    role: Literal["system", "developer", "user", "assistant", "tool"]
    content: list[Any] = []
    """As DSPy's parts."""
    refusal: str | None = None
    tool_calls: list[EarlierCall] | None = None
    tool_call_id: str | None = None

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: Any) -> list[Any]:
        if isinstance(content, list):
            return [_part(given) for given in content]
        if not isinstance(content, str | None):
            raise ValueError("it must be a text, or a list of parts")
        return [lm15.TextPart(content or "")]

    def text(self, media: Media) -> str:
        """Its images are added to `media`, and a mark stands for each."""
        text = "\n".join(marked([part], media) for part in self.content)
        if self.role == "tool":
            return spelt_result(text)
        calls = [call.in_prompt for call in self.tool_calls or ()]
        return "\n".join(filter(None, (text, self.refusal, *calls)))


@dataclass(frozen=True)
class Conversation:
    system: list[str]
    history: list[dict[str, str]]
    message: str
    """The last turn, which chat templates want to be the user's."""
    media: Media

    @classmethod
    def of(cls, turns: list[Turn]) -> Self:
        media: Media = {}
        system = []
        history = []
        for turn in _in_order_of_calls(turns):
            text = turn.text(media)
            if not text.strip():
                continue
            if turn.role in ("system", "developer"):
                system.append(text)
            else:
                history.append({"role": "assistant" if turn.role == "assistant" else "user", "content": text})
        if not history and system:
            return cls(system[:-1], [], system[-1], media)
        if not history or history[-1]["role"] == "assistant":
            return cls(system, history, _GO_ON, media)
        return cls(system, history[:-1], history[-1]["content"], media)


def _in_order_of_calls(turns: list[Turn]) -> list[Turn]:
    """The model sees no ids, so it can tell which call a result is for only by its place."""
    ordered: list[Turn] = []
    results: list[Turn] = []
    places: dict[str | None, int] = {}
    for turn in (*turns, None):
        if turn and turn.role == "tool":
            results.append(turn)
            continue
        ordered += sorted(results, key=lambda result: places.get(result.tool_call_id, len(places)))
        results = []
        if turn:
            ordered.append(turn)
            places = {call.id: place for place, call in enumerate(turn.tool_calls or ())}
    return ordered


def _part(given: Any) -> Any:
    """In the spelling of either route."""
    if not isinstance(given, dict):
        raise ValueError("a part must be an object")
    for name in ("text", "refusal"):
        if isinstance(given.get(name), str):
            return lm15.TextPart(given[name])
    image = given.get("image_url")
    if not isinstance(image, dict):
        image = {"url": image, "detail": given.get("detail")}
    if not isinstance(image.get("url"), str):
        raise ValueError(f"RRS takes text, and images by their URL, but not this {str(given.get('type'))[:40]} part")
    return _image(image["url"], image.get("detail") if image.get("detail") in ("low", "high") else None)


def _image(url: str, detail: Any) -> Any:
    """The model's server would open whatever an address names, even a file of its own."""
    if data := _DATA_URL.match(url):
        return lm15.ImagePart(data=url[data.end() :], media_type=data[1], detail=detail)
    address = urlsplit(url)
    if address.scheme not in ("http", "https") or not _is_public(address.hostname or ""):
        raise ValueError("an image must be a base64 data: URL, or at a public http or https address")
    return lm15.ImagePart(url=url, detail=detail)


def _is_public(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_global
    except ValueError:
        return bool(_PUBLIC_NAME.fullmatch(host))
